"""Byte streams to instruments, none of which blocks the event loop."""
