"""What compiled code is built from. Every intrinsic and raw pointer is here."""
