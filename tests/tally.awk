# SPDX-License-Identifier: GPL-2.0-only
# Reads the output of tests/suite. Prints a line for each program, and all that a failing one said;
# appends the numbers passed and failed to the file "totals". A skip fails, and so does a program
# that does not end, runs no test, or runs other tests than it planned.

function finish(status, seconds)
{
	if (!failed && (status != 0 || passed == 0 || passed != planned))
		failed = 1
	if (failed)
		printf "%s", said
	printf "%-4s %-10s %-24s %4d tests %4d s\n", failed ? "FAIL" : "ok", run, program,
	       passed + failed, seconds
	fflush()
	print passed, failed >>totals
	program = ""
}

/^== begin / { program = $3; passed = failed = planned = 0; said = ""; next }
/^== end / { finish($4, $5); next }
/^1\.\.[0-9]+/ { planned = substr($1, 4) + 0 }
/^not ok / || /^ok .*# (SKIP|XFAIL)/ { failed++ }
/^ok / && !/# (SKIP|XFAIL)/ { passed++; next }
!/^# +(RUN|OK) / { said = said $0 "\n" }
END { if (program != "") finish(1, 0) }
