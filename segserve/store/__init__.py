"""All SQL. Functions take a session, and leave committing to `Backend.write`."""
