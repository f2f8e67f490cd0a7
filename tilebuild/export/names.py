"""Spells names, strings and comments so that both C and C++ take them."""

import re

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype
    default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq
    private protected public register reinterpret_cast requires restrict return short signed sizeof
    static static_assert static_cast struct switch template this thread_local throw true try typedef
    typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq
"""
# Macros that a compiler or a standard header defines, and which a program may well have included.
_MACROS = r"""
    I NAN INFINITY HUGE_VAL\w* NULL EOF BUFSIZ EDOM ERANGE RAND_MAX errno assert complex imaginary
    defined noreturn linux unix i386 stdin stdout stderr offsetof M_\d?_?(E|PI|LN|LOG|SQRT)\w* \w+_t
    (U?(INT|LONG|LLONG|CHAR|SHRT)|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC|FLT|DBL)\w*_(MAX|MIN|WIDTH|C)
    (tb|TB)_\w*
"""
_RESERVED = re.compile("|".join((_KEYWORDS + _MACROS).split()))


def identifier(text: str) -> str:
    """Of letters, digits and single underscores, with a letter first."""
    spelt = re.sub(r"[^\x00-\x7f]", lambda match: f"u{ord(match[0]):04x}", text)
    name = "_".join(re.findall("[A-Za-z0-9]+", spelt))
    return name if name[:1].isalpha() else f"p{name}"


def unreserved(text: str, taken: set[str]) -> str:
    """An identifier that is neither reserved nor among `taken`, to which it is added."""
    stem = name = identifier(text)
    if _RESERVED.fullmatch(stem):
        name = f"p{stem}" if stem.lower().startswith("tb_") else f"{stem}_"
    stem, number = name.rstrip("_"), 1
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    taken.add(name)
    return name


# A question mark is escaped, since two of them may start a trigraph.
_SPELLINGS = [chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in range(256)]
_SPELLINGS = ["\\" + text if text in '"\\?' else text for text in _SPELLINGS]


def string(text: str | bytes) -> str:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    return '"' + data.decode("latin-1").translate(_SPELLINGS) + '"'


def comment(text: str) -> str:
    plain = text.encode("ascii", "backslashreplace").decode()
    return f"/* {re.sub(r'(?<=[*/?])(?=[*/?])', ' ', ' '.join(plain.split()))} */"
