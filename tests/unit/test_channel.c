// Frames, and the streams that they form over a socket.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/socket.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>
#include <glib.h>

#include "proto/channel.h"

struct end {
    struct channel *channel;
    int fd;
    uint32_t received[4096];
    size_t count;
};

static void open_ends(struct end *a, struct end *b)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    *a = (struct end){.channel = channel_new(), .fd = fds[0]};
    *b = (struct end){.channel = channel_new(), .fd = fds[1]};
}

static void close_end(struct end *end)
{
    channel_free(end->channel);
    close(end->fd);
}

// Notes the number in each fetch packet, and 0 for any other.
static void carry(struct end *from, struct end *to)
{
    assert_true(channel_write(from->channel, from->fd));
    while (channel_read(to->channel, to->fd) > 0) {
        struct frame frame;
        const Pb__Packet *packet;
        enum frame_status status;
        while ((status = channel_next(to->channel, &frame, &packet)) == FRAME_WHOLE)
            to->received[to->count++] =
                packet->kind_case == PB__PACKET__KIND_FETCH ? packet->fetch : 0;
        assert_int_equal(status, FRAME_SHORT);
    }
}

static void send_number(struct end *end, enum stream stream, uint32_t number)
{
    assert_true(channel_send(end->channel, stream, PACKET(FETCH, fetch, number)));
}

static void test_any_damaged_byte_is_noticed(void **state)
{
    (void)state;
    struct framer *framer = framer_new();
    struct buffer out = {0};
    struct frame frame;
    assert_true(framer_pack(framer, 2, 77, &PACKET(FETCH, fetch, 12345)->base, &out));
    assert_int_equal(framer_parse(framer, out.bytes, out.size, &frame), FRAME_WHOLE);
    assert_int_equal(frame.sequence, 77);
    assert_int_equal(((Pb__Packet *)framer_unpack(framer, &frame, &pb__packet__descriptor))->fetch,
                     12345);
    assert_int_equal(framer_crc(framer, 0, out.bytes, out.size), crc32(0, out.bytes, out.size));
    for (size_t i = 0; i < out.size; i++) {
        assert_int_equal(framer_parse(framer, out.bytes, i, &frame), FRAME_SHORT);
        out.bytes[i] ^= 0x10;
        assert_int_not_equal(framer_parse(framer, out.bytes, out.size, &frame), FRAME_WHOLE);
        out.bytes[i] ^= 0x10;
    }
    buffer_release(&out);
    framer_free(framer);
}

static void test_frames_stay_until_acknowledged(void **state)
{
    (void)state;
    struct end a, b;
    open_ends(&a, &b);
    send_number(&a, STREAM_FILES, 3);
    send_number(&a, STREAM_SAMPLES, 2);
    send_number(&a, STREAM_CONTROL, 1);
    carry(&a, &b);
    assert_int_equal(b.count, 3);
    assert_memory_equal(b.received, ((uint32_t[]){1, 2, 3}), 3 * sizeof(uint32_t));
    assert_true(channel_backlog(a.channel, STREAM_SAMPLES) > 0);
    carry(&b, &a);
    assert_int_equal(channel_backlog(a.channel, STREAM_SAMPLES), 0);
    close_end(&a);
    close_end(&b);
}

static void test_a_held_stream_starves_no_other(void **state)
{
    (void)state;
    struct end a, b;
    open_ends(&a, &b);
    channel_hold(b.channel, STREAM_STDIO, true);
    static uint8_t zeros[CHANNEL_MAX_CHUNK_BYTES];
    size_t sent_bytes = 0;
    for (size_t room; (room = channel_room(a.channel, STREAM_STDIO)); sent_bytes += room) {
        assert_true(sent_bytes <= CHANNEL_MAX_WINDOW_BYTES);
        Pb__Stdio stdio = PB__STDIO__INIT;
        stdio.data = (ProtobufCBinaryData){room, zeros};
        channel_send(a.channel, STREAM_STDIO, PACKET(STDIO, stdio, &stdio));
        carry(&a, &b);
        carry(&b, &a);
    }
    send_number(&a, STREAM_SAMPLES, 9);
    carry(&a, &b);
    assert_int_equal(b.received[b.count - 1], 9);
    channel_hold(b.channel, STREAM_STDIO, false);
    carry(&b, &a);
    assert_true(channel_room(a.channel, STREAM_STDIO) > 0);
    close_end(&a);
    close_end(&b);
}

// The link delivers a random part of what was written, and what is left of it is lost.
static void break_link(struct end ends[2], GRand *random)
{
    for (int i = 0; i < 2; i++) {
        uint8_t bytes[1 << 16];
        assert_true(channel_write(ends[i].channel, ends[i].fd));
        ssize_t size = read(ends[!i].fd, bytes, sizeof bytes);
        size = size > 0 ? g_rand_int_range(random, 0, size + 1) : 0;
        assert_int_equal(write(ends[i].fd, bytes, size), size);
        carry(&ends[i], &ends[!i]);
    }
    channel_rewind(ends[0].channel);
    channel_rewind(ends[1].channel);
}

static void test_each_packet_arrives_once_across_breaks(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 50; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct end ends[2];
        open_ends(&ends[0], &ends[1]);
        uint32_t sent[2][STREAM_COUNT] = {0}, got[2][STREAM_COUNT] = {0};
        for (int step = 0; step < 1000; step++) {
            int from = g_rand_boolean(random), stream = g_rand_int_range(random, 0, STREAM_COUNT);
            send_number(&ends[from], stream, sent[from][stream]++ * STREAM_COUNT + stream);
            if (g_rand_int_range(random, 0, 10) == 0)
                break_link(ends, random);
            else if (g_rand_int_range(random, 0, 10) == 0)
                carry(&ends[from], &ends[!from]);
        }
        for (int turn = 0; turn < 4; turn++)
            carry(&ends[turn % 2], &ends[1 - turn % 2]);
        for (int from = 0; from < 2; from++) {
            for (size_t i = 0; i < ends[!from].count; i++) {
                uint32_t number = ends[!from].received[i];
                assert_int_equal(number / STREAM_COUNT, got[from][number % STREAM_COUNT]++);
            }
            for (enum stream stream = 0; stream < STREAM_COUNT; stream++)
                assert_int_equal(channel_backlog(ends[from].channel, stream), 0);
        }
        assert_memory_equal(got, sent, sizeof got);
        close_end(&ends[0]);
        close_end(&ends[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_damaged_byte_is_noticed),
        cmocka_unit_test(test_frames_stay_until_acknowledged),
        cmocka_unit_test(test_a_held_stream_starves_no_other),
        cmocka_unit_test(test_each_packet_arrives_once_across_breaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
