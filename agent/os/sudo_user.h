// The user who started the agent through sudo. The application and its files are theirs.
#pragma once

#include <stdbool.h>

// Takes the NAME=VALUE words that restore their environment, and returns the words after them.
char **sudo_user_adopt(char **words);

// Both do nothing unless there is one.
bool sudo_user_become(void);
void sudo_user_give(const char *path);
