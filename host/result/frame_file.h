// A file of frames, as recordings and profiles are: written by appending, and readable up to its
// last whole frame and around damage.
#pragma once

#include "host/base/autoptr.h"
#include "host/base/error.h"
#include "proto/frame.h"

// Appends to `fd`. Both fail with errno.
bool frame_file_write(int fd, const void *bytes, size_t size);
bool frame_file_append(int fd, struct framer *framer, const ProtobufCMessage *message);

struct frame_reader;

// Reads `fd`, which stays the caller's, from its start and without moving its position.
struct frame_reader *frame_reader_new(int fd, const ProtobufCMessageDescriptor *type);
void frame_reader_free(struct frame_reader *reader);
DEFINE_OWNED(frame_reader)

// Returns the next message, valid until the next call, or NULL at the end. While the file is
// `growing`, a part of a frame at its end is kept for a later call instead of counting as damage.
const void *frame_reader_next(struct frame_reader *reader, bool growing);

// Passes over so many bytes after the last message, unread. Returns where in the file they begin.
uint64_t frame_reader_skip(struct frame_reader *reader, uint64_t size);

// The frame of the last message.
const struct frame *frame_reader_frame(const struct frame_reader *reader);

// How many bytes were skipped so far.
uint64_t frame_reader_damage(const struct frame_reader *reader);
