#!/bin/bash
# emulate.sh PROCESSOR PREFIX FOLDER: gives FOLDER the wrappers and the launcher of an installation for another
# processor, under qemu. A program that they build is a script that runs the real one, so the kernel needs no binfmt entry.
# It needs Debian's qemu-user and cross compiler.
set -euo pipefail
processor=$1 prefix=$(realpath "$2") folder=$3
qemu="qemu-$processor -L /usr/$processor-linux-gnu"
mkdir -p "$folder/bin"

printf '#!/bin/bash\nexec %s %q "$@"\n' "$qemu" "$prefix/bin/mpiexec" >"$folder/bin/mpiexec"
for wrapper in mpicc mpicc_abi; do
    printf '#!/bin/bash\nqemu=%q wrapper=%q compiler=%q\n' "$qemu" "$prefix/bin/$wrapper" "$processor-linux-gnu-gcc" >"$folder/bin/$wrapper"
    cat >>"$folder/bin/$wrapper" <<'WRAPPER'
OXMPI_CC=$compiler $qemu "$wrapper" "$@" || exit
while [ "$1" != -o ]; do shift; done
program=$(realpath "$2")
mv "$program" "$program.real"
# A program that spawns itself finds this script in its argv[0].
printf '#!/bin/bash\nexec %s -0 %q %q "$@"\n' "$qemu" "$program" "$program.real" >"$program"
chmod +x "$program"
WRAPPER
done
chmod +x "$folder"/bin/*
