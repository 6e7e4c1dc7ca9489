#include "host/symbols/elf/file_set.h"

struct file_set *file_set_new(void)
{
    return g_new0(struct file_set, 1);
}

void file_set_free(struct file_set *files)
{
    if (!files)
        return;
    elf_file_free(files->code);
    elf_file_free(files->symbols);
    elf_file_free(files->debug);
    elf_file_free(files->alt);
    elf_file_free(files->mini);
    g_free(files);
}

static void keep_better(struct elf_file **best, struct elf_file *file)
{
    if (elf_file_rank(file) > elf_file_rank(*best)) {
        elf_file_free(*best);
        *best = elf_file_share(file);
    }
}

void file_set_offer(struct file_set *files, struct elf_file *file)
{
    if (!file)
        return;
    if (file->has_code)
        keep_better(&files->code, file);
    file_set_offer_names(files, file);
}

void file_set_offer_names(struct file_set *files, struct elf_file *file)
{
    if (file->has_symtab)
        keep_better(&files->symbols, file);
    if (file->has_debug_info || file->has_debug_frame)
        keep_better(&files->debug, file);
}

bool file_set_has_names(const struct file_set *files)
{
    return files->symbols && files->debug && files->debug->has_debug_info;
}
