"""From what the viewer got to a score and its causes. It is compiled as one module."""

from qoemon.native import ByteView  # noqa: F401
