// Standard error and the terminal: messages, the live status line and questions.
#pragma once

#include "host/base/autoptr.h"
#include "host/base/notifier.h"

#include <stdbool.h>

struct console;

// Notices below `least` are not shown.
struct console *console_new(enum notice_level least);
void console_free(struct console *console);
DEFINE_OWNED(console)

const struct notifier *console_notifier(const struct console *console);

// Shows `text` on the terminal's last line, if standard error is one. NULL takes the line away.
void console_status(struct console *console, const char *text);

// The columns of the terminal at `fd`, or 0 if it is none.
size_t console_width(int fd);

// Whether there is a terminal for console_ask.
bool console_can_ask(void);

// Returns the line that the user typed, or NULL if they gave up. For any thread.
char *console_ask(void *unused, const char *prompt, bool echo);
