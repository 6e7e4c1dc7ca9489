"""seeds.py DIR: writes DIR/seeds/TARGET/N and DIR/binaries, the same on every run."""

import struct
import sys
from pathlib import Path

import agent_inputs
import recordings
from encode import Batch, message, packets, sized, varints
from go_program import MAGICS, go_program
from perf_data import CALLCHAIN, COMM, CONTEXT_USER, FINISHED_ROUND, KERNEL, LOST, PID, SNAPSHOT
from perf_data import EVENT_IDS, ID, KERNEL_SYMBOLS, SAMPLE, PerfData, padded
from programs import ARCHES, BASE, Program

KERNEL_ID, KERNEL_ADDR = "ab" * 20, 0xFFFFFFFF81000000


def frames():
    packet = message("Packet", {"start": {"argv": ["app", "x" * 40]}})
    for steps in (
        [(1, 0, packet), (1, 0, packet), (1, 1, b""), (4, 0, b""), (1, 5, packet)],
        [(27, 255, b"")] * 3 + [(4, 0, b""), (0x99, 2, b""), (5, 0, b""), (6, 1, b""), (7, 0, b"")],
        [(0, 0, b"\xf5SND" + bytes(17)), (2, 2, b"\x20\x50\x01"), (1, 1, packet)],
    ):
        yield b"".join(bytes(step[:2]) + sized(step[2]) for step in steps)


def serial():
    queue, write, damage, consume, noise, forge = range(0, 12, 2)
    message = b"[   12.000001] usb 1-1: reset\r\n"
    for steps in (
        [(queue, 255, b""), (write, 0, b""), (consume + 1, 9, b""), (write + 1, 0, b"")] * 3,
        [(queue + 1, 40, b"")] * 17 + [(damage + 1, 20, message), (damage + 1, 9, b"")] * 2,
        [(noise, 0, b"\x15#" + b"\xe9" * 1100 + b"\n"), (noise, 0, "caf\xe9 \x15".encode() * 150)],
        [(queue, 0, b""), (forge, 0, b"\3\1\1\2\0\7\1data"), (forge, 0, b"\7"), (consume, 0, b"")],
    ):
        yield b"".join(bytes(step[:2]) + sized(step[2]) for step in steps)


def codec(programs):
    for program in programs["x86_64"], programs["arm"]:
        batch = Batch(1, program.word_size)
        recordings.sample(batch, program, kernel=(5, 6))
        # Then the same thread again: a word is kept, one is dropped, and a pointer is added.
        more = (varints(program.word_size // 4 << 5), b"\0", b"", b"\0\2", b"\6\7\1\4\2", b"")
        yield sized(*(a + b for a, b in zip(batch.columns, more)), varints(0, 9, 2, 8, 3))


def cfi(programs):
    for number, program in enumerate(programs.values()):
        yield program.stripped("work")
        # A PLT's: SP + 8 + ((PC & 15) >= 11) << 3, and then a load and a branch.
        atoms = (0x77, 0x80, 0x3F, 0x1A, 0x3B, 0x2A, 0x33, 0x24, 0x22, 0x06, 0x12, 0x28, 0x96)
        yield bytes([number]) + b"".join(bytes([atom, 0, 0]) for atom in atoms)
    yield programs["x86_64"].stripped("main", "--strip-all")


def exidx(programs):
    yield programs["arm"].stripped("main")
    yield bytes.fromhex("9b 41 84 80 b2 05 c9 81 b1 08 a9 b0")


def starts(programs):
    for program in programs.values():
        yield program.stripped("pthread_mutex_lock")
    # On x86-64, a switch in a loop, and then a function that calls it and never returns.
    code = "53 83f805 7707 4801ca ffe2 5bc3 ffc0 ebf0 55 e8e9ffffff 488d05e2ffffff ffd0 ebfc"
    for number in range(len(programs)):
        yield bytes([number]) + b"\xcc" * 64 + bytes.fromhex(code)


def go():
    yield from map(go_program, MAGICS)
    yield go_program(16, inlined_name=2**31, call_offset=16)


def certificate():
    def strings(*texts):
        return b"".join(struct.pack(">I", len(text)) + text for text in texts)

    keys = {b"ssh-ed25519": 1, b"ssh-rsa": 2, b"ecdsa-sha2-nistp256": 2, b"ssh-dss": 4}
    for number, (name, count) in enumerate(keys.items()):
        key = strings(name + b"-cert-v01@openssh.com", b"nonce", *[b"field"] * count)
        names = struct.pack(">QI", 1, 2) + strings(b"id", strings(b"b*.example", b"board"))
        signed = strings(b"", b"", b"", strings(name, b"authority"), strings(name, b"signature"))
        yield bytes([number]) + key + names + struct.pack(">2Q", 0, 2**64 - 1) + signed


def parts(programs):
    for program in programs.values():
        yield program.stripped("work", "--strip-all")
    yield programs["x86_64"].stripped("main")
    yield programs["aarch64"].stripped("main", "--strip-debug")
    yield b"\x7fELF" + bytes(64)
    runs = struct.pack("<2Q256x2Q8x", 0, 256, 512, 8)
    yield b"sonde parts 1\napp.parts\0" + struct.pack("<2Q", 520, 1) + runs


def fetch():
    same = dict(file_size=64, modified_ns=5, changed_ns=6)
    first = dict(same, data="four", last=1, identity="build")
    for rest in (
        [dict(same, data="x" * 17), dict(same, data="end", last=1)],
        [dict(same, data="x" * 20, modified_ns=7, last=1)],
        [dict(error="No such file", last=1)],
    ):
        yield sized(*(message("Chunk", chunk) for chunk in [first, *rest]))
    changing = [dict(same, data="ab"), dict(same, data="cd", changed_ns=7, last=1)]
    yield sized(*(message("Chunk", chunk) for chunk in changing * 2))


def jit():
    for order in "<>":
        batch = Batch()
        batch.record("marker", recordings.PID, recordings.JIT)
        recordings.generated(batch, order)
        batch.record("run", recordings.PID, recordings.CHILD)
        for offset in range(0, 160, 32):
            batch.record("marker", recordings.CHILD, recordings.JIT + offset)
        yield batch.trace


def jit_files():
    yield b"40 80 outer\r\n\n0x60 8 inner\n100 ffffffffffffffff " + b"x" * 3000 + b"\n"
    load = struct.pack("<II6Q8s", 0, 64, 1, 0, 0, 64, 128, 0, b"name")
    move = struct.pack("<II7Q", 1, 64, 2, 0, 0, 64, 1024, 128, 0)
    yield struct.pack("<8IQ", 0x4A695444, 1, 40, *[0] * 6) + load + move


def perf_data(program, order, has_id):
    mask = 1 << program.pc | 1 << {"x86_64": 7, "arm": 13, "s390x": 15}[program.arch]
    data = PerfData(program.arch, order, CALLCHAIN | SNAPSHOT, mask)
    path, addrs = f"/bin/{program.arch}", program.addrs
    data.add(COMM, data.pack("II", PID, PID) + padded("app"), 1)
    data.map(2, KERNEL_ADDR, 4096, KERNEL_ADDR, "[kernel.kallsyms]_text", KERNEL)
    data.map(2, KERNEL_ADDR + 4096, 4096, 0, "/lib/a-b.ko", KERNEL)
    data.map(3, BASE, 4096, 0, path)
    data.map(3, 2**40, 4096, 0, "[vdso]")
    data.add(7, data.pack("4IQ", PID + 1, PID, PID + 1, PID, 4), 4)
    chain = (2**64 - 128, KERNEL_ADDR + 8, CONTEXT_USER, addrs["work"], addrs["_start"] + 6)
    chain = data.pack("6Q", len(chain), *chain)
    registers = (recordings.SP, addrs["work"])
    stack = data.pack("4Q", 16, addrs["_start"] + 6, recordings.SP + 8, 16)
    data.sample(9, KERNEL_ADDR + 8, 10**6, chain + bytes(16), KERNEL)
    data.add(FINISHED_ROUND)
    data.sample(7, addrs["work"], 9, data.pack("4Q", 0, program.word_size // 4, *registers) + stack)
    data.add(LOST, data.pack("QQ", 0, 3), 10)
    if has_id:
        data.build_id(path, program.build_id.hex())
        data.build_id("[kernel.kallsyms]", KERNEL_ID, KERNEL)
    text = data.pack("I", 8) + padded("text")
    data.features |= {3: text, 7: data.pack("II", 2, 2), 11: data.pack("I", 1) + text}
    data.features[12] = data.pack("3I", 1, 0, 0) + text
    return data


def piped(data):
    """With two events, and its records in a zstd frame of one raw block."""
    attrs = (data.attr + bytes(8), bytes(4) + data.attr[4:] + data.pack("Q", 1))
    records = [data.record(64, attr) for attr in attrs]
    records += [data.record(80, data.pack("Q", key) + text) for key, text in data.features.items()]
    records.append(data.record(78, data.pack("QQ", 2, 1) + padded("cycles:u")))
    frame = b"\x28\xb5\x2f\xfd\0\0" + (len(data.data) << 3).to_bytes(3, "little") + data.data
    return b"PERFILE2" + struct.pack("<Q", 16) + b"".join(records) + data.record(81, frame)


def simpleperf():
    data = PerfData("aarch64", fields=ID)
    data.count_events("branches", "cycles")
    data.simpleperf(KERNEL_SYMBOLS, padded(f"{KERNEL_ADDR:x} T _text"))
    data.simpleperf(EVENT_IDS, data.pack("5Q", 2, 0, 71, 1, 72))
    for time, event in enumerate([71, 72], 1):
        data.add(SAMPLE, data.pack("QII3Q", BASE, PID, PID, time, event, 100))
    return data


def perf(programs, binaries):
    symbols = binaries / ".build-id" / KERNEL_ID[:2] / KERNEL_ID[2:] / "kallsyms"
    symbols.parent.mkdir(parents=True, exist_ok=True)
    names = {"T _text": 0, "t start": 0, "T schedule": 64, "T _etext": 128}
    symbols.write_text("".join(f"{KERNEL_ADDR + at:x} {name}\n" for name, at in names.items()))
    kinds = ("x86_64", "<", True), ("arm", "<", False), ("s390x", ">", True)
    for data in [*(perf_data(programs[arch], *rest) for arch, *rest in kinds), simpleperf()]:
        path = data.write(binaries / "perf.data")
        yield path.read_bytes()
        path.unlink()
    yield piped(perf_data(programs["x86_64"], "<", True))


def machine(root):
    """What machine.c shows the agent of /proc and /sys."""
    pmu = "sys/bus/event_source/devices/cpu"
    files = {
        "sys/devices/system/cpu/present": "0-1",
        "sys/devices/system/cpu/online": "0-1",
        "sys/gauge0": "1000",
        "sys/kernel/tracing/events/sched/sched_waking/format": "ID: 7\n"
        "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
        "\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;",
        "proc/kallsyms": f"{KERNEL_ADDR:x} T _stext",
        f"{pmu}/type": "4",
        f"{pmu}/events/loads": "event=0xcd,ldlat=3",
        f"{pmu}/format/event": "config:0-7,32-35",
        f"{pmu}/format/ldlat": "config1:0-15",
    }
    for folder in "proc/42", "proc/42/task/42":
        files[f"{folder}/comm"] = "app"
        files[f"{folder}/status"] = "State: S\nTgid: 42\nPPid: 1\nNSpid: 42\nVmRSS: 8 kB"
        files[f"{folder}/stat"] = "42 (app) S 1" + " 1" * 48
        files[f"{folder}/maps"] = "10000-11000 r-xp 00000000 00:00 0"
        files[f"{folder}/syscall"] = "202 0x1 0x0 0x0 0x0 0x0 0x0 0x7000 0x10010"
        files[f"{folder}/mem"] = ""
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text + "\n")


def agent():
    usual = dict(interval_ns=10**6, stacks=1, segment_ns=10**9, follow_children=1, sources=1)
    launch = dict(usual, argv="app", relay_stdio=1, sources=9, resume_token="t", grace_ns=10**9)
    counters = [dict(type=1, period=9), dict(sysfs="cpu/loads", addresses=1, period=9)]
    waking = dict(name="sched/sched_waking", fields=["comm", "pid"], filter="pid")
    for start in (
        launch,
        dict(launch, terminal=dict(rows=24), sources=4, duration_ns=10**8, paused=1),
        dict(launch, sampler=2, agent_cpus=1, agent_priority=-5),
        dict(usual, pids=42, sources=7, cpus=1),
        dict(usual, process_names="app", observes=1, hardware=1),
        dict(usual, system_wide=1, counters=counters, polled=dict(path="/sys/gauge0")),
        dict(usual, pids=42, tracepoints=dict(name="sched:*", fields=["pid", "comm"])),
        dict(usual, pids=42, sources=35, machine_events=[dict(waking, use=n) for n in range(8)]),
    ):
        yield packets(
            ("start", start),
            ("stdio", dict(data="text")),
            ("window", dict(rows=3)),
            ("control", 1),
            ("download", "arm"),
            ("stdio_closed", 1),
            ("signal", dict(name=2, stop=1)),
            ("clock", dict(host_sent_ns=1)),
        )
    upload = dict(upload_name="app", upload_mode=0o755, data="text", last=1)
    yield packets(("chunk", upload), ("fetch", 1), ("checkup", {}), ("goodbye", 1))
    yield packets(
        ("noise", 3000),
        ("start", launch),
        ("part", dict(offset=64, size=500, record_size=24, identifies=1)),
        ("download", "arm"),
        ("part", dict(record_size=8, size=2**20)),
        ("signal", dict(name=2, stop=1)),
    )


def probe_ring():
    def record(kind, word_size, payload):
        head = (0, 88 + len(payload), 1, 42, len(payload), kind, 2, word_size, BASE, 0x7000)
        return struct.pack("<IIQIIHHI7Q", *head, 1, 2, 3, 4, 5) + payload

    records = record(12, 8, struct.pack("<2Q", BASE + 4, 0x7008)) + record(16, 0, b"the task")
    yield struct.pack("<4I", 0, 42, 1, 0) + records + record(15, 0, b"")


def main(top):
    binaries = top / "binaries"
    binaries.mkdir(exist_ok=True)
    programs = {arch: Program(arch, binaries) for arch in ARCHES}
    machine(binaries)
    for target, seeds in {
        "agent": agent(),
        "probe_ring": probe_ring(),
        "frames": frames(),
        "serial": serial(),
        "codec": codec(programs),
        "cfi": cfi(programs),
        "exidx": exidx(programs),
        "starts": starts(programs),
        "go": go(),
        "walk": agent_inputs.walk(top / "seeds"),
        "side": agent_inputs.side(),
        "certificate": certificate(),
        "parts": parts(programs),
        "fetch": fetch(),
        "jit": jit(),
        "jit_files": jit_files(),
        "perf": perf(programs, binaries),
        "recording": recordings.seeds(programs),
        "windows": recordings.windows(programs["x86_64"]),
    }.items():
        (top / "seeds" / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (top / "seeds" / target / str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
