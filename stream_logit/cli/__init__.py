"""Options in, wiring, exit codes out. Heavy imports wait until a command needs them."""
