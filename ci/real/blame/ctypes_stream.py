"""Write a line to a temporary C stream through ctypes."""

import ctypes

libc = ctypes.CDLL("libc.so.6")
libc.fputs.argtypes = [ctypes.c_char_p, ctypes.c_void_p]
libc.fclose.argtypes = [ctypes.c_void_p]
stream = libc.tmpfile()
libc.fputs(b"first record\n", stream)
libc.fclose(stream)
