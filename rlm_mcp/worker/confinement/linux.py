"""Landlock says which files can be read. A seccomp allow-list closes everything else."""

import contextlib
import errno
import fcntl
import glob
import mmap
import os
import socket
import sys
import termios

import landlockpy
import seccompy
from landlockpy import AccessFS, Scope
from seccompy import Action, ArgCmp, CmpOp

_SHARED_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store")
_SYSTEM_FILES = ("/etc/ld.so.cache", "/etc/localtime", "/dev/null", "/dev/urandom")

_HARMLESS = """
    read write readv writev pread64 lseek close dup dup2 dup3 pipe pipe2 eventfd2 getdents64
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getcwd chdir fchdir
    brk munmap mremap mprotect futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    sendmsg recvmsg sendto recvfrom shutdown getsockname getpeername getsockopt
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall setitimer getitimer alarm pause
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage getrlimit
    getpid getppid gettid getuid geteuid getgid getegid getrandom uname sysinfo wait4 exit exit_group
""".split()  # noqa: SIM905

# CLONE_VFORK, CLONE_PARENT, CLONE_PTRACE and every CLONE_NEW*.
_FORBIDDEN_CLONE_FLAGS = 0x4000 | 0x8000 | 0x2000 | 0x7E020000
_FIRST_PRIVILEGED_ADVICE = 100
_MAP_GROWSDOWN = 0x100
# Both probes find libc by running a program, which a confined process cannot.
_HAS_LANDLOCK = landlockpy.supported()
_HAS_SECCOMP = seccompy.supported()


def confine(libraries: tuple[str, ...]) -> list[str]:
    layers = []
    if _HAS_LANDLOCK:
        restrict_files(libraries)
        layers.append(f"Landlock ABI {landlockpy.abi_version()}")
    if _HAS_SECCOMP:
        system_call_filter().load()
        layers.append("seccomp")
    return layers


def restrict_files(libraries: tuple[str, ...]) -> None:
    # conda and uv keep the C libraries of standard modules beside Python.
    beside_python = glob.glob(os.path.join(glob.escape(sys.base_prefix), "lib", "*.so*"))
    with landlockpy.Ruleset(scoped=Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) as rules:
        for folder in libraries:
            rules.allow_path(folder, AccessFS.READ_FILE | AccessFS.READ_DIR)
        for path in filter(os.path.exists, (*_SHARED_LIBRARIES, *_SYSTEM_FILES, *beside_python)):
            rules.allow_path(path, AccessFS.READ_FILE)
        rules.restrict()


def system_call_filter() -> seccompy.Filter:
    calls = seccompy.Filter(default=Action.ERRNO | errno.EPERM)

    def allow(name: str, *conditions: ArgCmp) -> None:
        with contextlib.suppress(ValueError):  # Arm lacks the older calls.
            calls.allow(name, args=conditions)

    def bits(index: int, mask: int, value: int = 0) -> ArgCmp:
        return ArgCmp(index, CmpOp.MASKED_EQ, value, mask)

    def equal(index: int, value: int) -> ArgCmp:
        return ArgCmp(index, CmpOp.EQ, value)

    for name in _HARMLESS:
        allow(name)
    # Landlock before ABI 3 lets O_TRUNC empty any file that can be read.
    changing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    allow("open", bits(1, changing))
    allow("openat", bits(2, changing))
    # The memory limit does not count shared anonymous memory, nor a stack.
    allow("mmap", bits(3, mmap.MAP_SHARED | _MAP_GROWSDOWN))
    allow("mmap", bits(3, mmap.MAP_ANONYMOUS | _MAP_GROWSDOWN))
    allow("madvise", ArgCmp(2, CmpOp.LT, _FIRST_PRIVILEGED_ADVICE))
    allow("prlimit64", equal(0, 0), equal(2, 0))
    allow("clone", bits(0, _FORBIDDEN_CLONE_FLAGS))
    # A filter cannot see clone3's flags. ENOSYS makes libc fall back to clone.
    calls.errno("clone3", errno.ENOSYS)
    # A datagram pair could be pointed at another process's socket.
    allow("socketpair", equal(0, socket.AF_UNIX), bits(1, 0xF, socket.SOCK_STREAM))
    # F_SETOWN, FIOSETOWN and leases would signal or stall other processes.
    for command in (
        fcntl.F_DUPFD,
        fcntl.F_DUPFD_CLOEXEC,
        fcntl.F_GETFD,
        fcntl.F_SETFD,
        fcntl.F_GETFL,
        fcntl.F_SETFL,
    ):
        allow("fcntl", equal(1, command))
    for request in (termios.FIONBIO, termios.FIOCLEX, termios.FIONCLEX):
        allow("ioctl", equal(1, request))
    calls.errno("ioctl", errno.ENOTTY)
    return calls
