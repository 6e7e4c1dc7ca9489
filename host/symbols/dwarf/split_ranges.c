#include "host/symbols/dwarf/split_ranges.h"

#include <dwarf.h>

#include "host/symbols/dwarf/die_walk.h"

// 0, like discarded code, if there is no such address.
static uint64_t indexed_addr(const struct split_unit *unit, uint64_t index)
{
    struct cursor in = unit->addresses;
    cursor_take(&in, index * unit->address_size);
    return cursor_uint(&in, unit->address_size);
}

// libdw would look for the skeleton to interpret it.
static uint64_t raw_value(const struct split_unit *unit, const Dwarf_Attribute *attribute)
{
    struct cursor in = unit->entries;
    cursor_take(&in, (uintptr_t)attribute->valp - (uintptr_t)in.next);
    if (attribute->form >= DW_FORM_addrx1 && attribute->form <= DW_FORM_addrx4)
        return cursor_uint(&in, attribute->form - DW_FORM_addrx1 + 1);
    if (attribute->form == DW_FORM_sec_offset)
        return cursor_uint(&in, unit->offset_size);
    return cursor_varint(&in);
}

static struct cursor find_list(const struct split_unit *unit, const Dwarf_Attribute *attribute)
{
    struct cursor list = unit->range_lists;
    uint64_t offset = raw_value(unit, attribute);
    if (attribute->form == DW_FORM_rnglistx) {
        cursor_take(&list, unit->offset_size == 8 ? 20 : 12); // the header
        struct cursor offsets = list;
        cursor_take(&offsets, offset * unit->offset_size);
        offset = cursor_uint(&offsets, unit->offset_size);
        list.failed |= offsets.failed;
    }
    cursor_take(&list, offset);
    return list;
}

struct split_ranges split_ranges_of(const struct split_unit *unit, Dwarf_Die *die)
{
    struct split_ranges ranges = {.unit = unit, .base_addr = unit->base_addr};
    Dwarf_Attribute attribute;
    if (dwarf_attr(die, DW_AT_ranges, &attribute)) {
        ranges.list = find_list(unit, &attribute);
    } else if (dwarf_attr(die, DW_AT_low_pc, &attribute)) {
        ranges.single.start = indexed_addr(unit, raw_value(unit, &attribute));
        ranges.single.end = ranges.single.start + die_number(die, DW_AT_high_pc);
    }
    return ranges;
}

static bool next_in_version_4(struct split_ranges *ranges, struct range *range)
{
    unsigned size = ranges->unit->address_size;
    uint64_t start = cursor_uint(&ranges->list, size), end = cursor_uint(&ranges->list, size);
    if (start == (size == 4 ? UINT32_MAX : UINT64_MAX))
        ranges->base_addr = end;
    else
        *range = (struct range){.start = ranges->base_addr + start, .end = ranges->base_addr + end};
    return start || end;
}

// A split unit has no relocations, so the kinds of entry that hold an address do not occur.
static bool next_in_version_5(struct split_ranges *ranges, struct range *range)
{
    struct cursor *in = &ranges->list;
    switch (cursor_uint(in, 1)) {
    case DW_RLE_base_addressx:
        ranges->base_addr = indexed_addr(ranges->unit, cursor_varint(in));
        return true;
    case DW_RLE_startx_endx:
        range->start = indexed_addr(ranges->unit, cursor_varint(in));
        range->end = indexed_addr(ranges->unit, cursor_varint(in));
        return true;
    case DW_RLE_startx_length:
        range->start = indexed_addr(ranges->unit, cursor_varint(in));
        range->end = range->start + cursor_varint(in);
        return true;
    case DW_RLE_offset_pair:
        range->start = ranges->base_addr + cursor_varint(in);
        range->end = ranges->base_addr + cursor_varint(in);
        return true;
    default:
        return false;
    }
}

bool split_ranges_next(struct split_ranges *ranges, struct range *range)
{
    *range = ranges->single;
    ranges->single = (struct range){0};
    if (range->end)
        return true;
    bool more = ranges->unit->version >= 5 ? next_in_version_5(ranges, range)
                                           : next_in_version_4(ranges, range);
    return more && !ranges->list.failed;
}
