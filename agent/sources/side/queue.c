#include "agent/sources/side/queue.h"

#include <sys/param.h>

static void drop_oldest(struct side_queue *queue)
{
    queue->count--;
    memmove(queue->readings, queue->readings + 1, queue->count * sizeof *queue->readings);
    memmove(queue->credits_ns, queue->credits_ns + 1, queue->count * sizeof *queue->credits_ns);
}

void side_queue_add(struct side_queue *queue, const struct side_reading *reading,
                    uint64_t credit_ns)
{
    if (queue->count > SIDE_QUEUE_READINGS)
        drop_oldest(queue);
    queue->readings[queue->count] = *reading;
    queue->credits_ns[queue->count++] = (int64_t)credit_ns;
    queue->overdrawn_ns = 0;
}

const struct side_reading *side_queue_take(struct side_queue *queue, uint64_t weight_ns,
                                           uint64_t reach_ns)
{
    int64_t weight = (int64_t)weight_ns, *credit = queue->credits_ns;
    // What one has left over, or has given too much, passes to the next.
    while (queue->count > 1 && *credit < weight / 2) {
        credit[1] += *credit;
        drop_oldest(queue);
    }
    *credit -= weight;
    if (queue->count <= 1 && *credit < -weight / 2) {
        *credit = -weight / 2;
        queue->overdrawn_ns += weight_ns;
    }
    return queue->count && queue->overdrawn_ns <= reach_ns + weight_ns ? queue->readings : NULL;
}

const struct side_reading *side_queue_newest(const struct side_queue *queue)
{
    return &queue->readings[MAX(queue->count, 1) - 1];
}
