// Which frames of a stack a query shows.
#include "host/query/select/selection.h"

// Goes outwards through a stack's frames.
struct walk {
    const struct query *query;
    uint32_t stack; // 0 at the end
    uint32_t frame;
};

static void enter(struct walk *walk, uint32_t stack)
{
    const struct profile *profile = walk->query->profile;
    if (!(walk->stack = stack))
        return;
    const struct profile_location *location =
        profile_location(profile, profile_stack(profile, stack)->location);
    walk->frame =
        location->first_frame + (walk->query->hides_inlines ? location->frame_count - 1 : 0);
}

static void step(struct walk *walk)
{
    if (profile_frame(walk->query->profile, walk->frame)->is_inlined)
        walk->frame++;
    else
        enter(walk, profile_stack(walk->query->profile, walk->stack)->caller);
}

static bool is_hidden(const struct walk *walk)
{
    const struct profile *profile = walk->query->profile;
    return walk->stack && walk->query->stack_mode != STACK_ALL &&
           profile_function(profile, profile_frame(profile, walk->frame)->function)->is_system;
}

// Moves to the next frame that is shown, or to the end. A stack with no user code at all shows its
// outermost function, since there is nothing else to charge.
static void skip_hidden(struct walk *walk, bool is_leaf)
{
    struct walk called = *walk;
    for (; is_hidden(walk); step(walk))
        called = *walk;
    bool is_in_code = walk->stack && profile_frame(walk->query->profile, walk->frame)->addr;
    if ((is_leaf && !is_in_code) || (walk->stack && walk->query->stack_mode == STACK_USER_PLUS_ONE))
        *walk = called;
}

static struct walk begin(const struct query *query, uint32_t stack)
{
    struct walk walk = {query, 0, 0};
    enter(&walk, stack);
    skip_hidden(&walk, true);
    return walk;
}

uint32_t query_leaf_frame(const struct query *query, uint32_t stack)
{
    return begin(query, stack).frame;
}

void query_frames(const struct query *query, uint32_t stack, GArray *frames)
{
    g_array_set_size(frames, 0);
    for (struct walk walk = begin(query, stack); walk.stack; skip_hidden(&walk, false)) {
        g_array_append_val(frames, walk.frame);
        step(&walk);
    }
}

void query_path(const struct query *query, uint32_t stack, const struct dimension *dimension,
                GArray *frames)
{
    query_frames(query, stack, frames);
    uint32_t *all = (uint32_t *)(void *)frames->data;
    size_t kept = 1;
    for (size_t i = 1; i < frames->len; i++)
        if (!dimension->is_region ||
            dimension->key(query->profile, &(struct point){.frame = all[i]}) !=
                dimension->key(query->profile, &(struct point){.frame = all[kept - 1]}))
            all[kept++] = all[i];
    g_array_set_size(frames, kept);
}

enum point_part query_path_part(const struct dimension *dimension)
{
    return g_str_equal(dimension->name, "function") || g_str_equal(dimension->name, "module")
               ? POINT_CALLS
               : POINT_STACK;
}
