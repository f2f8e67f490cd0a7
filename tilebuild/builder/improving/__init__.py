"""Changes a plan by what the compiler reported, by what `tune` measured, and to meet a budget."""
