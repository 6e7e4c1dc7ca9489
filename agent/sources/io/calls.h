// The system calls that move data, and those that change what a descriptor stands for.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum io_call {
    IO_CALL_NONE,
    // These move data.
    IO_CALL_READ,
    IO_CALL_RECEIVE,         // with flags as the fourth argument
    IO_CALL_RECEIVE_MESSAGE, // and as the third
    IO_CALL_WRITE,
    IO_CALL_MESSAGES,   // returns their number
    IO_CALL_SENDFILE,   // to the first argument from the second
    IO_CALL_SPLICE,     // from the first to the third
    IO_CALL_SOCKETCALL, // its arguments are in memory
    IO_CALL_IOCTL,
    IO_CALL_ASYNC,
    // These wait for it to reach storage.
    IO_CALL_SYNC,
    IO_CALL_SYNC_ALL,
    IO_CALL_MSYNC,
    // A descriptor that any other call makes is looked up when it is first used.
    IO_CALL_OPEN,
    IO_CALL_CREAT,
    IO_CALL_OPENAT,
    IO_CALL_OPENAT2, // its flags are in memory
    IO_CALL_SOCKET,
    IO_CALL_CLOSE,
    IO_CALL_CLOSE_RANGE,
    IO_CALL_DUP,
    IO_CALL_DUP2,
    IO_CALL_DUP3,
    IO_CALL_FCNTL,
    IO_CALL_CHDIR,
    IO_CALL_FCHDIR,
    IO_CALL_CHROOT,
    IO_CALL_MREMAP,
    IO_CALL_SCHEDULE,
};

// `word_size` is the calling task's.
enum io_call io_call_of(uint64_t number, unsigned word_size);

// The kernel filter that passes a range of them, for free().
char *io_calls_filter(enum io_call first, enum io_call last);
