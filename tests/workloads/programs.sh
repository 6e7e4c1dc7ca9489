#!/bin/bash
# Runs real programs in the working directory, and prints each one's status and a digest of its
# output. Nothing here may differ between runs. $1 is a free port, and $2 a directory of SSH keys.
port=$1 keys=$2

run() {
    local name=$1
    shift
    "$@" >"$name.out" 2>"$name.err"
    echo "$name $? $(cat "$name.out" "$name.err" | md5sum)"
}

random() {
    dd if=/dev/urandom bs=8M count=3 status=none | wc -c
}

compile() {
    echo 'int main(void) { return 7; }' | gcc -O2 -c -xc -o seven.o - &&
        ld.lld-19 --threads=4 -e main -o seven seven.o
}

commit() {
    export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000' GIT_CONFIG_GLOBAL=/dev/null
    git init -q -b main && git add numbers &&
        git -c user.name=a -c user.email=a@example.org commit -qm numbers && git rev-parse HEAD
    rm -rf .git
}

# The server confines its child with seccomp until the login is done.
log_in() {
    /usr/sbin/sshd -D -f /dev/null -h "$keys/host_key" -o "ListenAddress=127.0.0.1:$port" \
        -o "AuthorizedKeysFile=$keys/key.pub" -o StrictModes=no -o PidFile=none &
    until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        sleep 0.01
    done
    ssh -F none -i "$keys/key" -p "$port" -o "UserKnownHostsFile=$keys/known_hosts" \
        -o HostKeyAlias=server -o KexAlgorithms=curve25519-sha256 -o BatchMode=yes 127.0.0.1 md5sum <numbers
    kill $!
    wait $!
}

seq 200000 >numbers
run dd random
run tar tar -c --mtime=@0 --owner=0 --group=0 numbers
run gzip gzip -n -c numbers
run xz xz -0 -T2 --block-size=300k -c numbers
run sort sort --parallel=2 -r numbers
run sqlite3 sqlite3 db 'create table t(n); insert into t select value from generate_series(1, 50000);
    create index i on t(-n); select sum(n) from t'
run openssl openssl enc -aes-256-cbc -pbkdf2 -nosalt -k word -in numbers
# shellcheck disable=SC2016
run busybox busybox sh -c 'i=0; while [ $((i += 1)) -lt 9000 ]; do echo $i; done | busybox sed s/1/x/; exit 3'
# shellcheck disable=SC2016
run awk awk '{ sum += $1 } END { print sum }' numbers
# shellcheck disable=SC2016
run perl perl -e 'my %h = map { $_ => "x" x $_ } 1..3000; print length join "", values %h'
run python /usr/bin/python3 -S -c 'import zlib; print(zlib.crc32(repr(list(range(99999))).encode()))'
run gofmt gofmt "$(go env GOROOT)/src/go/parser/parser.go"
run gcc-and-lld compile
run git commit
run sshd-and-ssh log_in
run failure ls absent
