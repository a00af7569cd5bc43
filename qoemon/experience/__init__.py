"""What the viewer got, by the best evidence. It is compiled as one module."""

from qoemon.native import ByteView  # noqa: F401
