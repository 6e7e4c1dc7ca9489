#include "agent/sources/side/runtime.h"

#include "agent/os/system.h"
#include "agent/sources/side/go.h"
#include "agent/sources/side/python.h"

struct known_file {
    bool is_known;
    struct runtime runtime;
    uint64_t code_bias;
};

static const struct known_file *identify(struct buffer *known, const struct files *files,
                                         uint32_t id)
{
    while (BUFFER_COUNT(known, struct known_file) <= id)
        buffer_append(known, &(struct known_file){0}, sizeof(struct known_file));
    struct known_file *file = &BUFFER_ITEMS(known, struct known_file)[id];
    if (file->is_known || !files_has_code(files, id))
        return file;
    int fd = files_open(files, id, &(struct file_extent){0});
    const struct elf_layout *layout = files_layout(files, id);
    file->is_known = true;
    file->runtime.is_go = go_identify(fd);
    file->runtime.is_python =
        layout->count && !layout->base && python_identify(fd, layout, &file->runtime.python);
    file->code_bias = layout->code_bias;
    fd_close(&fd);
    return file;
}

struct runtime runtime_find(struct buffer *known, const struct files *files,
                            const struct address_space *code)
{
    for (size_t i = 0; i < address_space_count(code); i++) {
        const struct mapping *mapping = address_space_at(code, i);
        const struct known_file *file = identify(known, files, mapping->file);
        struct runtime runtime = file->runtime;
        uintptr_t bias = mapping->runtime_addr - mapping->file_offset - file->code_bias;
        runtime.python.runtime_addr += bias;
        runtime.python.code_type_addr += bias;
        runtime.python.text_type_addr += bias;
        runtime.python.code_addr = mapping->runtime_addr;
        runtime.python.code_bytes = mapping->size_bytes;
        if (runtime.is_go || runtime.is_python)
            return runtime;
    }
    return (struct runtime){0};
}
