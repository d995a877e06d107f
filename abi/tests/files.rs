//! The cases for files, on file systems that an ordinary folder cannot stand for. Each test mounts
//! its own, in namespaces that end with it.

use std::process::Command;

use oxmpi_test_support::{output, prefix, require, root};

/// Runs a script in an empty folder, where `build CASE` compiles a case, unless `probe` fails there.
fn expect(probe: &str, needs: &str, script: &str, expected: &str) {
    let folder = tempfile::tempdir().unwrap();
    let isolated = |script: &str| {
        let mut command = Command::new("timeout");
        command.args([
            "280",
            "unshare",
            "--mount",
            "--net",
            "--pid",
            "--mount-proc",
        ]);
        command.args(["--fork", "--kill-child", "bash", "-e", "-c", script]);
        command.current_dir(&folder);
        command
    };
    let Some(prefix) = prefix() else { return };
    let is_able = isolated(probe).status().unwrap().success();
    let Some(()) = require(is_able, needs) else {
        return;
    };
    let script = format!(
        r#"PATH=$BIN:$PATH
        build() {{ mpicc -O1 -pthread "$ROOT/tests/cases/$1.c" -o "$1"; }}
        {script}"#
    );
    let mut command = isolated(&script);
    command.env("BIN", prefix.join("bin")).env("ROOT", root());
    assert_eq!(output(&mut command), expected);
}

#[test]
fn a_disk_that_fills_is_an_error_and_no_signal() {
    let script = "
        build file_failed_writes
        mkdir small
        mount -t tmpfs -o size=1m tmpfs small
        mpiexec -n 3 ./file_failed_writes small/full
        ls -A small";
    expect("true", "root", script, "ok\n");
}

#[test]
fn the_failure_of_a_write_whose_request_is_freed_is_not_lost() {
    let script = r#"
        cat >freed.c <<END
        #include <mpi.h>
        int main(void) {
            static char data[1 << 20];
            MPI_File file;
            MPI_Request request;
            MPI_Init(0, 0);
            MPI_File_open(MPI_COMM_SELF, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
            MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
            MPI_File_iwrite(file, data, sizeof data, MPI_CHAR, &request);
            MPI_Request_free(&request);
            MPI_Finalize();
        }
END
        mpicc freed.c -o freed
        mpiexec -n 1 ./freed 2>said || grep -o -m1 'No space left on device' said"#;
    expect("true", "root", script, "No space left on device\n");
}

/// FUSE mounts of one folder have a page cache each, as the clients of a server do. Each rank gets
/// its own, because bindfs takes all the locks of one mount as one owner.
#[test]
#[ignore = "heavy"]
fn hosts_that_cache_apart_see_and_keep_each_others_bytes() {
    let script = r#"
        ip link set lo up
        export OXMPI_TRANSPORT_INCLUDE=tcp OXMPI_IFACE=lo
        mkdir server 0 1 2 3 4
        for client in ?; do
            bindfs --multithreaded --enable-lock-forwarding -o kernel_cache,attr_timeout=100,entry_timeout=0 server $client
        done
        build file_random_views
        mpiexec -n 5 sh -c 'cd $PMI_RANK && exec ../file_random_views 12'
        build file_shared_and_atomic
        mpiexec -n 4 sh -c 'cd $PMI_RANK && exec ../file_shared_and_atomic'
        umount ?
        ls -A server"#;
    let needs = "root, iproute2, bindfs and /dev/fuse";
    expect("hash ip bindfs; : </dev/fuse", needs, script, "ok\nok\n");
}
