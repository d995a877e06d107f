# Counts the results of MPICH's suite. The first file lists the known failures, and each of the others
# has the TAP output of the folder that its name starts with. `parts` names the folders that were run in full.

function fail(why) { failed++; print "FAILED " title why }

# Judges the last test, now that all its output has been read.
function judge() {
  if (!has_failed) return
  has_failed = 0
  if (!(name in expected)) fail("")
  else if (ending != "") fail(": a known failure may not crash or hang: " ending)
  else if (!index(output, expected[name])) fail(": its known failure prints \"" expected[name] "\"")
  else { known++; print "known failure " title ": " expected[name] }
}

FILENAME == ARGV[1] {
  if (NF && $1 !~ /^#/) { test = $1; sub(/^[^ ]+ +/, ""); expected[test] = $0 }
  next
}

/^(not )?ok / {
  judge()
  folder = FILENAME; sub(/.*\//, "", folder); sub(/\..*/, "", folder)
  title = $0; sub(/^[^-]*- (\.\/)?/, "", title); sub(/ *#.*/, "", title); title = folder "/" title
  name = title; sub(/ .*/, "", name)
  output = ending = ""
  if (/# SKIP/) { skipped++; sub(/.*# SKIP /, ""); print "skipped " title ": " $0; next }
  has_run[name]
  if (/^not/) has_failed = 1
  else if (name in expected) fail(": it passes, so take it off the list of known failures")
  else passed++
}

/^## / { output = output $0 "\n" }

# A test that has found errors exits with 1. Whatever else mpiexec reports is a crash, an abort or a hang.
/mpiexec: / && !/ exited with status 1$/ { ending = substr($0, 4) }

END {
  judge()
  for (title in expected) {
    folder = title; sub(/\/.*/, "", folder)
    if (index(" " parts " ", " " folder " ") && !(title in has_run)) fail(": it is a known failure, but did not run")
  }
  printf "%d passed, %d failed, %d known failures, %d skipped\n", passed, failed, known, skipped
  exit !(passed && !failed)
}
