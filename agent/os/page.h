#pragma once

enum {
    PAGE_BYTES = 4096 // the smallest, and so a part of any larger page
};
