"""Assign CPC and IPC patent classes at corpus scale. `patray.api` has each command as a function."""

__version__ = "0.1.0"
