"""What programs would cost on accelerators that are not present, for compile_for_device.py."""
