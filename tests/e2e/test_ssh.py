"""Reaching a target over SSH: logins, host keys, ssh_config, proxies and failures."""

import base64
import os
import shlex
import signal
import socket
import subprocess
import threading
import time

import pytest

from attempts import converse, reach, refusal
from sshd import USER, Dropbear, Sshd, can_isolate, free_port, generate_key

needs_accounts = pytest.mark.skipif(
    not can_isolate(), reason="a server with its own accounts needs a mount namespace"
)
both_servers = pytest.mark.parametrize(
    "server_type", [Sshd, pytest.param(Dropbear, marks=needs_accounts)]
)


@pytest.fixture
def configure(tmp_path):
    """Write an ssh_config, and return the options that reach its host `loop`."""

    def write(text):
        (tmp_path / "ssh_config").write_text(text)
        return ["-ssh-config", tmp_path / "ssh_config", "-t", "loop"]

    return write


@pytest.fixture(scope="module")
def rsa_key(tmp_path_factory):
    path = tmp_path_factory.mktemp("rsa") / "key"
    generate_key(path, "rsa")
    return path


def fingerprint(server):
    command = ["ssh-keygen", "-l", "-f", server.dir / "host_key.pub"]
    return subprocess.check_output(command, text=True).split()[1]


@both_servers
def test_login_by_configured_key(sonde, server_type):
    with server_type() as server:
        assert f"with {server.key}" in reach(sonde, "-v", *server.options)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_identity_is_tried_first(sonde, sshd, tmp_path, kind):
    sshd.authorize(generate_key(tmp_path / "key", kind))
    assert f"with {tmp_path}/key" in reach(
        sonde, "-v", *sshd.options, "-identity", tmp_path / "key"
    )


def test_files_in_the_home_directory_are_the_default(sonde, sshd, tmp_path):
    (tmp_path / ".ssh").mkdir()
    sshd.authorize(generate_key(tmp_path / ".ssh/id_ed25519"))
    (tmp_path / ".ssh/known_hosts").write_text(sshd.known_hosts.read_text())
    (tmp_path / ".ssh/config").write_text("Include *.conf\n")
    (tmp_path / ".ssh/loop.conf").write_text(
        sshd.client_config(IdentityFile=None, UserKnownHostsFile=None)
    )
    assert "id_ed25519" in reach(sonde, "-v", "-t", "loop", env={"HOME": str(tmp_path)})


def test_login_by_ssh_agent(sonde, sshd, configure, tmp_path):
    sshd.authorize(generate_key(tmp_path / "key"))
    env = {"SSH_AUTH_SOCK": str(sshd.dir / "agent")}
    command = ["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", tmp_path / "key"], env=os.environ | env, check=True)
            options = configure(sshd.client_config(IdentityFile="none"))
            assert "with ssh-agent" in reach(sonde, "-v", *options, env=env)
            configure(sshd.client_config(IdentityFile="none", IdentitiesOnly="yes"))
            assert "ssh-agent" not in refusal(sonde, *options, env=env)
        finally:
            agent.terminate()


@pytest.mark.parametrize("configured", ["wanted", "wanted.pub"])
def test_identities_only_hides_the_agents_other_keys(sonde, configure, tmp_path, configured):
    keys = [tmp_path / "other", tmp_path / "wanted"]
    with Sshd() as server:
        env = {"SSH_AUTH_SOCK": str(server.dir / "agent")}
        command = ["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                other, wanted = (generate_key(key) for key in keys)
                subprocess.run(["ssh-add", "-q", *keys], env=os.environ | env, check=True)
                lock = ["ssh-keygen", "-q", "-p", "-a", "1", "-N", "sesame", "-f", keys[1]]
                subprocess.run(lock, check=True, capture_output=True)
                if configured == "wanted":
                    (tmp_path / "wanted.pub").unlink()
                options = configure(
                    server.client_config(IdentityFile=tmp_path / configured, IdentitiesOnly="yes")
                )
                server.authorize(other)
                assert "refused by the server" in refusal(sonde, *options, env=env)
                server.authorize(wanted)
                assert "with ssh-agent" in reach(sonde, "-v", *options, env=env)
            finally:
                agent.terminate()


def test_passphrase_is_asked_for(sonde, sshd, configure, tmp_path):
    sshd.authorize(generate_key(tmp_path / "key", passphrase="sesame"))
    options = [*configure(sshd.client_config(IdentityFile="none")), "-identity", tmp_path / "key"]
    assert "no terminal to ask for its passphrase" in refusal(sonde, *options)
    assert "sesame" not in converse(sonde, options, ("Passphrase", "no"), ("Passphrase", "sesame"))


@needs_accounts
@both_servers
def test_login_by_blank_password(sonde, configure, server_type):
    with server_type(password="") as server:
        options = configure(server.client_config(IdentityFile="none"))
        assert "with a blank password" in reach(sonde, "-v", *options)


@needs_accounts
@both_servers
def test_login_by_password(sonde, configure, server_type):
    with server_type(password="sesame") as server:
        options = configure(server.client_config(IdentityFile="none"))
        assert "a password (no terminal" in refusal(sonde, *options)
        assert "sesame" not in converse(sonde, options, ("Password", "no"), ("Password", "sesame"))


@needs_accounts
def test_login_by_key_and_then_keyboard_interactive(sonde):
    with Sshd(
        "UsePAM yes",
        "KbdInteractiveAuthentication yes",
        "AuthenticationMethods publickey,keyboard-interactive",
        password="sesame",
    ) as server:
        shown = converse(sonde, ["-v", *server.options], ("Password", "no"), ("Password", "sesame"))
    assert "with keyboard-interactive" in shown


def test_refused_login_lists_what_was_tried(sonde, sshd, configure, tmp_path):
    generate_key(tmp_path / "stranger")
    options = configure(sshd.client_config(IdentityFile=tmp_path / "gone"))
    message = refusal(sonde, *options, "-identity", tmp_path / "stranger")
    assert f"cannot log in to loop as {USER}" in message and "takes publickey" in message
    assert f"{tmp_path}/stranger, {tmp_path}/gone (No such file" in message


@pytest.mark.parametrize(
    "option, name, cause",
    [
        ("-identity", "missing", "No such file"),
        ("-identity", "key.pub", "not a private key"),
        ("-ssh-config", "missing", "No such file"),
        ("-ssh-config", "home", "Is a directory"),
    ],
)
def test_unreadable_file(sonde, sshd, option, name, cause):
    message = refusal(sonde, *sshd.options, option, sshd.dir / name)
    assert f"{sshd.dir / name}: {cause}" in message and option in message


@pytest.mark.parametrize("hashed", ["no", "yes"])
def test_unknown_host_key(sonde, sshd, configure, tmp_path, hashed):
    known = tmp_path / "known"
    known.write_text("# no final newline")
    options = configure(sshd.client_config(UserKnownHostsFile=known, HashKnownHosts=hashed))
    message = refusal(sonde, *options)
    assert fingerprint(sshd) in message and "-accept-new-host-key" in message

    reach(sonde, *options, "-accept-new-host-key")
    reach(sonde, *options)
    assert ("127.0.0.1" in known.read_text()) == (hashed == "no")
    subprocess.run(["ssh-keygen", "-f", known, "-F", f"[127.0.0.1]:{sshd.port}"], check=True)


def test_unknown_host_key_on_a_terminal(sonde, sshd, configure, tmp_path):
    known = tmp_path / "new" / "known"
    options = configure(sshd.client_config(UserKnownHostsFile=known))
    assert fingerprint(sshd) in converse(sonde, options, ("yes/no", "no"), status=1)
    assert not known.exists()
    converse(sonde, options, ("yes/no", "yes"))
    assert sshd.host_key in known.read_text()


@pytest.mark.parametrize("old_kind", ["ed25519", "ecdsa"])
def test_changed_host_key_is_always_refused(sonde, sshd, configure, tmp_path, old_kind):
    known = tmp_path / "known hosts"
    known.write_text(f"[127.0.0.1]:{sshd.port} {generate_key(tmp_path / 'old', old_kind)}\n")
    options = configure(
        sshd.client_config(UserKnownHostsFile=f'"{known}"', StrictHostKeyChecking="no")
    )
    message = refusal(sonde, *options, "-accept-new-host-key")
    assert "has changed" in message and fingerprint(sshd) in message

    subprocess.run(message[message.index("ssh-keygen") :], shell=True, check=True)
    reach(sonde, *options)


def test_revoked_host_key_is_refused(sonde, sshd, configure, tmp_path):
    (tmp_path / "revoked").write_text(f"\n@revoked * {sshd.host_key}\n")
    options = configure(sshd.client_config(GlobalKnownHostsFile=tmp_path / "revoked"))
    assert f"revoked in {tmp_path}/revoked line 2" in refusal(
        sonde, *options, "-accept-new-host-key"
    )


def agrees_with_openssh(sonde, options):
    """Returns whether both log in."""
    command = ["ssh", "-F", options[1], "-oBatchMode=yes", "-oUpdateHostKeys=no", "loop", "true"]
    accepted = subprocess.run(command, capture_output=True).returncode == 0
    (reach if accepted else refusal)(sonde, *options)
    return accepted


def test_a_key_on_record_without_a_port(sonde, sshd, configure, tmp_path):
    known, other = tmp_path / "known", generate_key(tmp_path / "other")
    options = configure(sshd.client_config(UserKnownHostsFile=known))
    for text, accepted in [
        (f"127.0.0.1 {sshd.host_key}", True),
        (f"127.0.0.1 {other}", False),
        (f"127.0.0.1 {sshd.host_key}\n[127.0.0.1]:{sshd.port} {other}", False),
    ]:
        known.write_text(text)
        assert agrees_with_openssh(sonde, options) == accepted
    known.write_text(f"127.0.0.1 {other}")
    reach(sonde, *options, "-accept-new-host-key")


def forge_signature(path):
    kind, text = path.read_text().split()[:2]
    blob = bytearray(base64.b64decode(text))
    blob[-9] ^= 1
    path.write_text(f"{kind} {base64.b64encode(blob).decode()}\n")


def has_new_principals():
    said = subprocess.run(["ssh", "-V"], capture_output=True, text=True).stderr
    return [int(part) for part in said[len("OpenSSH_") :].split("p")[0].split(".")] >= [10, 3]


NAMED = "-h -n 127.0.0.1"


@pytest.mark.parametrize(
    "kind, terms, lines, accepted",
    [
        ("ed25519", NAMED, "@cert-authority * {ca}", True),
        ("ecdsa", "-h -n other,127.0.0.1", "@cert-authority 127.0.0.1 {ca}", True),
        ("ed25519", "-h -n 127.0.0.?", "@cert-authority * {ca}", has_new_principals()),
        ("ed25519", "-h", "@cert-authority * {ca}", not has_new_principals()),
        ("rsa", NAMED, "@cert-authority [127.0.0.1]:* {ca}", True),
        ("ed25519", "-h -n other", "@cert-authority * {ca}", False),
        ("ed25519", f"{NAMED} -V -2d:-1d", "@cert-authority * {ca}", False),
        ("ed25519", f"{NAMED} -V -2d:-1d", "@cert-authority * {ca}\n* {key}", True),
        ("ed25519", NAMED, "@cert-authority * {key}", False),
        ("ed25519", NAMED, "@cert-authority other {ca}", False),
        ("ed25519", NAMED, "@cert-authority * {ca}\n@revoked * {ca}", False),
        ("ed25519", NAMED, "@cert-authority * {ca}\n@revoked * {key}", False),
        ("ed25519", NAMED, "@cert-authority * {ca}\n@revoked * {ca}\n* {key}", False),
        ("ed25519", NAMED, "@revoked * {ca}\n* {key}", False),
        ("ed25519", NAMED, "@cert-authority * {ca}\n* {stale}", True),
        ("ed25519", NAMED, "@cert-authority * {ca}\n* {ca}", True),  # stale, of another type
        ("ed25519", NAMED, "* {key}\n# \0\n@revoked * {key}", False),
        ("ed25519", NAMED, "\0\0\n* {key}", True),
        ("ed25519", NAMED, "*.caf?.b\xfc {stale}\n* {key}", True),
    ],
)
def test_host_certificates(sonde, configure, tmp_path, kind, terms, lines, accepted):
    key, ca = generate_key(tmp_path / "key", kind), generate_key(tmp_path / "ca", "ecdsa")
    stale = generate_key(tmp_path / "stale")
    signing = ["ssh-keygen", "-q", "-s", "ca", "-I", "board", *terms.split(), "key.pub"]
    subprocess.run(signing, cwd=tmp_path, check=True)
    (tmp_path / "known").write_text(lines.format(key=key, ca=ca, stale=stale), "latin-1")
    with Sshd(f"HostKey {tmp_path}/key\nHostCertificate {tmp_path}/key-cert.pub") as server:
        options = configure(server.client_config(UserKnownHostsFile=tmp_path / "known"))
        assert agrees_with_openssh(sonde, options) == accepted


def test_ssh_keygen_lists_no_certificate_with_a_wrong_signature(tmp_path):
    """sonde relies on that. No real server would send one."""
    generate_key(tmp_path / "ca")
    subprocess.run("ssh-keygen -q -s ca -I board -h ca.pub".split(), cwd=tmp_path, check=True)
    listing = "ssh-keygen -L -f - <ca-cert.pub | grep -q 'Signing CA'"
    assert subprocess.run(listing, shell=True, cwd=tmp_path).returncode == 0
    forge_signature(tmp_path / "ca-cert.pub")
    assert subprocess.run(listing, shell=True, cwd=tmp_path).returncode == 1


@pytest.mark.parametrize("end", ["\r", "\r\n"], ids=["CR", "CRLF"])
def test_files_as_other_editors_save_them(sonde, sshd, configure, tmp_path, end):
    known = tmp_path / "known"
    known.write_text(f"\ufeff# boards{end}{sshd.known_hosts.read_text().strip()}{end}")
    text = sshd.client_config(UserKnownHostsFile=known)
    reach(sonde, *configure("\ufeff" + text.replace("\n", end)))


def test_a_nul_hides_no_later_line_of_ssh_config(sonde, sshd, configure):
    assert agrees_with_openssh(sonde, configure("# \0 damaged\n" + sshd.client_config()))


def test_ssh_in_a_pipeline(sonde, sshd):
    target = f"exec:cat | ssh -F {sshd.config} loop sh"
    assert sonde("collect", "hotspots", "-q", "-t", target, "echo", "hello").stdout[:6] == "hello\n"


def test_server_is_asked_for_the_key_on_record(sonde, configure, tmp_path):
    (tmp_path / "known").write_text(f"board {generate_key(tmp_path / 'second', 'ecdsa')}\n")
    with Sshd(f"HostKey {tmp_path}/second") as server:
        reach(
            sonde,
            *configure(
                server.client_config(
                    HostKeyAlias="board", UserKnownHostsFile=f"/dev/null {tmp_path}/known"
                )
            ),
        )


def test_old_algorithm_must_be_allowed(sonde, configure, rsa_key):
    with Sshd(f"HostKey {rsa_key}", "HostKeyAlgorithms ssh-rsa") as server:
        text = server.client_config(UserKnownHostsFile="/dev/null")
        assert "server [ssh-rsa]" in refusal(sonde, *configure(text))
        reach(sonde, *configure(text + "HostKeyAlgorithms +ssh-rsa\n"), "-accept-new-host-key")


@pytest.mark.parametrize(
    "setting",
    [
        "HostKeyAlgorithms ssh-rsa",
        "KexAlgorithms diffie-hellman-group14-sha1",
        "KexAlgorithms diffie-hellman-group1-sha1",
        "Ciphers aes128-cbc",
        "Ciphers 3des-cbc",
        "MACs hmac-sha1",
    ],
)
def test_old_server_needs_legacy_ssh(sonde, configure, rsa_key, setting):
    with Sshd(setting, f"HostKey {rsa_key}", "Ciphers aes128-ctr") as server:
        server.authorize(rsa_key.with_suffix(".pub").read_text())
        options = configure(
            server.client_config(
                IdentityFile=rsa_key,
                UserKnownHostsFile="/dev/null",
                StrictHostKeyChecking="accept-new",
            )
        )
        assert "-legacy-ssh" in refusal(sonde, *options)
        reach(sonde, *options, "-legacy-ssh")


def test_legacy_ssh_is_suggested_only_if_it_helps(sonde):
    with Sshd("Ciphers aes128-ctr", "MACs hmac-md5") as server:
        message = refusal(sonde, *server.options)
    assert "server [hmac-md5]" in message and "-legacy-ssh" not in message


@needs_accounts
def test_login_shell_of_another_family(sonde):
    with Sshd(shell="/usr/bin/tcsh") as server:
        reach(sonde, *server.options)


def test_user_and_port_of_the_target_win(sonde, sshd, configure):
    options = configure(sshd.client_config(User="someone-else", Port=free_port()))
    reach(sonde, *options[:2], "-t", f"ssh:{USER}@loop:{sshd.port}")


def test_shell_text_in_a_host_is_a_usage_error(sonde):
    assert "invalid target" in refusal(sonde, "-t", "board;true", status=2)


def test_unresolvable_host(sonde, configure):
    # An empty label: the C library refuses it without asking a name server.
    assert "cannot resolve no..such" in refusal(sonde, *configure("HostName no..such\n"))


def test_refused_port(sonde, sshd, configure):
    port = free_port()
    assert f"port {port} refused" in refusal(sonde, *configure(sshd.client_config(Port=port)))


def test_unreachable_host(sonde, sshd, configure):
    # Once its backlog is full, a listener ignores new connections as a dead machine would.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        with socket.create_connection(server.getsockname()):
            text = sshd.client_config(Port=server.getsockname()[1], ConnectTimeout=1)
            assert "unreachable (no answer within 1 s)" in refusal(sonde, *configure(text))


def test_port_of_another_service(sonde, sshd, configure):
    def answer():
        with server.accept()[0] as client:
            client.recv(100)
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        options = configure(sshd.client_config(Port=server.getsockname()[1], ConnectTimeout=1))
        threading.Thread(target=answer, daemon=True).start()
        assert "no SSH greeting (it closed" in refusal(sonde, *options)
        assert "no SSH greeting (none within 1 s)" in refusal(sonde, *options)


def test_ctrl_c_ends_a_connection_attempt(sonde, sshd, configure):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        options = configure(sshd.client_config(Port=server.getsockname()[1], ConnectTimeout=60))
        process = sonde.start("collect", "hotspots", *options, "--", "true")
        with server.accept()[0]:
            process.send_signal(signal.SIGINT)
            assert "interrupted" in process.communicate(timeout=5)[1]
    assert process.returncode == 1 and sonde.results() == []


@pytest.mark.parametrize("keyword", ["ProxyJump", "ProxyCommand"])
def test_proxy_survives_ctrl_c(sonde, sshd, configure, tmp_path, keyword):
    command = shlex.join(["ssh", "-F", str(tmp_path / "ssh_config"), "-W", "%h:%p", "gate"])
    proxy = {keyword: "gate,gate2" if keyword == "ProxyJump" else command}
    options = configure(sshd.client_config(**proxy) + sshd.client_config("gate gate2"))
    process = sonde.start(
        "collect", "hotspots", "-v", *options, "--", "sh", "-c", "echo ready; exec sleep 20"
    )
    assert process.stdout.readline() == "ready\n"
    os.killpg(process.pid, signal.SIGINT)
    messages = process.communicate(timeout=15)[1]
    assert process.returncode == 0 and "starting the proxy" in messages, messages
    assert sonde.summary()["complete"]


def test_failing_proxy_is_quoted(sonde, sshd, configure):
    options = configure(
        sshd.client_config(ProxyJump="gate") + sshd.client_config("gate", Port=free_port())
    )
    message = refusal(sonde, *options)
    assert "Connection refused" in message and "ProxyJump" in message


def test_jump_host_can_ask_on_the_terminal(sonde, sshd, configure):
    options = configure(
        sshd.client_config(ProxyJump="gate")
        + sshd.client_config("gate", UserKnownHostsFile="/dev/null")
    )
    assert fingerprint(sshd) in converse(sonde, options, ("yes/no", "yes"))


def test_login_that_prints(sonde):
    noise = r"printf 'Welcome\n\377\0 no newline'; head -c 300000 /dev/zero; echo careful >&2"
    with Sshd(f'ForceCommand {noise}; eval "$SSH_ORIGINAL_COMMAND"') as server:
        assert "careful" not in reach(sonde, *server.options)


def test_login_without_a_shell(sonde):
    with Sshd("ForceCommand echo account expired >&2; exit 7") as server:
        message = refusal(sonde, *server.options)
    assert "status 7" in message and "account expired" in message


@both_servers
def test_bytes_cross_unchanged_in_both_directions(sonde, server_type):
    data = os.urandom(16 << 20)
    with server_type(*(["RekeyLimit 2M"] if server_type is Sshd else [])) as server:
        done = sonde("collect", "hotspots", "-no-summary", *server.options, "--", "cat", input=data)
    assert done.stdout == data


def test_cut_connection_is_explained(sonde, sshd, configure, tmp_path):
    pid_file = tmp_path / "pid"
    command = f"sh -c 'echo $$ >{pid_file}; exec ssh -F {sshd.config} -W %h:%p loop'"
    process = sonde.start(
        "collect",
        "hotspots",
        *configure(sshd.client_config(ProxyCommand=command)),
        "-reconnect-grace",
        0,
        "--",
        "sh",
        "-c",
        "echo ready; exec cat",
    )
    assert process.stdout.readline() == "ready\n"
    os.kill(int(pid_file.read_text()), signal.SIGKILL)
    started = time.monotonic()
    assert process.wait(15) == 3 and time.monotonic() - started < 5
    assert "SSH failed" in process.communicate()[1]
