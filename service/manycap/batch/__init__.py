"""`manycap caption`: files and folders through the engine, into files that can be resumed."""
