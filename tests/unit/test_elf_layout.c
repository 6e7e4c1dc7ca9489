// The search for an ELF file within another file finds it, and does not read all pages again for
// each mapping.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/os/elf_layout.h"

enum {
    PAGE = 4096,
    PAGES = 1000,
    MEMBER_PAGE = 300,
    MEMBER_PAGES = 10,
};

static unsigned reads;

ssize_t __real_pread64(int fd, void *bytes, size_t size, off_t offset);
ssize_t __wrap_pread64(int fd, void *bytes, size_t size, off_t offset);

ssize_t __wrap_pread64(int fd, void *bytes, size_t size, off_t offset)
{
    reads++;
    return __real_pread64(fd, bytes, size, offset);
}

static void test_many_mappings_of_one_file(void **state)
{
    (void)state;
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
    } member = {{{ELFMAG0, 'E', 'L', 'F', ELFCLASS64},
                 .e_phoff = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1},
                {PT_LOAD, .p_filesz = (uint64_t)MEMBER_PAGES * PAGE}};
    int fd = memfd_create("archive", 0);
    assert_int_equal(pwrite(fd, &member, sizeof member, (off_t)MEMBER_PAGE * PAGE), sizeof member);
    assert_int_equal(ftruncate(fd, (off_t)PAGES * PAGE), 0);
    struct elf_searched searched = {0};
    for (uint64_t page = 1, base; page < PAGES; page++) {
        bool is_inside = page - MEMBER_PAGE < MEMBER_PAGES;
        assert_int_equal(elf_layout_find_member(fd, page * PAGE, &searched, &base), is_inside);
        assert_true(!is_inside || base == (uint64_t)MEMBER_PAGE * PAGE);
    }
    // Each mapping reads its own page, and the member's two headers.
    assert_in_range(reads, PAGES - 1, 3 * PAGES);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_many_mappings_of_one_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
