"""The guards that ask whether each reply is the right one."""
