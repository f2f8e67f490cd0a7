"""`record`: turns what a command launches into the rows of a recorded file."""
