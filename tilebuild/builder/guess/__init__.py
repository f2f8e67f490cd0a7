"""`tilebuild init`'s guesses at what each kernel takes."""
