"""A system-call filter that keeps a program to one process, so that a process's limits bound all of it.

RLIMIT_NPROC would not do: it does not bind root, and it cannot tell a thread from a process.
"""

import errno
import platform
import struct

from rft.errors import UserError

# The audit architecture, the number of clone, and the numbers of the calls to refuse: fork and vfork where
# they exist, then memfd_create, shmget and msgget, whose memory RLIMIT_AS does not count.
MACHINES = {
    "x86_64": (0xC000003E, 56, (57, 58, 319, 29, 68)),
    "aarch64": (0xC00000B7, 220, (279, 194, 186)),
}
# Calls from here up are newer than Python needs. They include clone3, whose flags a filter cannot read,
# io_uring, and x86's x32 calls. Told that they do not exist, libc falls back on older ones.
FIRST_NEW_CALL = 425
CLONE_THREAD = 0x10000

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, ARCHITECTURE, FIRST_ARGUMENT = 0, 4, 16
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.ENOSYS


def one_process_filter() -> bytes:
    """Classic BPF. An instruction is (operation, instructions to skip if true, to skip if false, operand)."""
    if platform.machine() not in MACHINES:
        raise UserError(f"the sandbox runs on {' and '.join(MACHINES)}, not on {platform.machine()}")
    architecture, clone, refused = MACHINES[platform.machine()]
    refuse = (RETURN, 0, 0, REFUSE)
    program = [(LOAD, 0, 0, ARCHITECTURE), (IF_EQUAL, 1, 0, architecture), refuse]
    program += [(LOAD, 0, 0, NUMBER), (IF_AT_LEAST, 0, 1, FIRST_NEW_CALL), refuse]
    for number in refused:
        program += [(IF_EQUAL, 0, 1, number), refuse]
    program += [
        (IF_EQUAL, 0, 3, clone),
        (LOAD, 0, 0, FIRST_ARGUMENT),
        (IF_ANY_BIT, 1, 0, CLONE_THREAD),
        refuse,
    ]
    program.append((RETURN, 0, 0, ALLOW))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
