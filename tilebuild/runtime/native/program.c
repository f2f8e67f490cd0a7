/* Runs an entry's program: arithmetic on a call's numbers, and tests of the results.
 *
 * bundle/expressions.py defines the operations, and runtime/programs.py writes the programs.
 */
#include "native.h"

#include "../../bundle/arithmetic.h"

/* `literal` gives a. `inside` and `outside` test the value at index a against b and c, and end the
 * program if they fail. `constant` adds the value at index a to the call's hash of its lifted
 * constants. The others compute with the values at the indices a and b. */
#define STEPS(X) X(literal, ) X(inside, ) X(outside, ) X(constant, ) TB_BINARY(X) TB_UNARY(X)
#define ENUMERATE(name, result) STEP_##name,
#define SPELL(name, result) #name " "
enum { STEPS(ENUMERATE) };
const char STEP_NAMES[] = STEPS(SPELL);

static inline Word compute(Word operation, Word a, Word b) {
#define OF_TWO(name, result) case STEP_##name: return name(a, b);
#define OF_ONE(name, result) case STEP_##name: return name(a);
    switch (operation) {
        TB_BINARY(OF_TWO)
        TB_UNARY(OF_ONE)
    }
    return TB_UNDEFINED;
}

/* Step i leaves its result at index values->size + i. The size itself does not change. */
bool program_passes(const Step *steps, size_t count, Call *call) {
    Words *values = &call->values;
    Word *results = words_add(values, count), *all = values->data;
    if (!results) return PyErr_Clear(), false;
    values->size -= count;
    for (size_t i = 0; i < count; i++) {
        Step step = steps[i];
        if (step.operation == STEP_literal) {
            results[i] = step.a;
        } else if (step.operation == STEP_constant) {
            call->constants = mix(call->constants | 1, all[step.a]);
        } else if (step.operation == STEP_inside || step.operation == STEP_outside) {
            bool is_inside = tb_within(all[step.a], step.b, step.c);
            if (is_inside != (step.operation == STEP_inside)) return false;
        } else {
            results[i] = compute(step.operation, all[step.a], all[step.b]);
        }
    }
    return true;
}
