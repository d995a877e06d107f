# Builds as packagers do: against another MPI, with a DT_RPATH that wins over LD_LIBRARY_PATH.
# old SONAME OUTPUT ARGUMENT...: the stand-in is old/SONAME.
old() {
    mkdir -p old
    [ -e "old/$1" ] || cc -shared -fPIC "$TESTS/programs/old_mpi.c" -Wl,-soname,"$1" -o "old/$1"
    cc -I"$PREFIX/include" "${@:3}" "old/$1" -Wl,-rpath,"$PWD/old",--disable-new-dtags -o "$2"
}
MAIN=$TESTS/programs/main.c REPORT=$TESTS/programs/report.c
