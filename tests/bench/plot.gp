# SPDX-License-Identifier: GPL-2.0-only
# gnuplot -c tests/bench/plot.gp build/bench/rows >docs/performance.svg
# The rows that are held to beating a peer, each with its ratio and its target.
rows = "<awk -F '\\t' '$6 && $7 !~ /tenth|per series|budget|alone/' " . ARG1
set datafile separator tab
stats rows using 5 nooutput
set terminal svg size 760, 70 + 17 * STATS_records font "sans-serif,12" background "white"
set logscale x
set xrange [0.1:2000]
set yrange [STATS_records - 0.4:-0.6]
set xlabel "the peer's time over ours"
set ytics scale 0 noenhanced
set grid xtics
set key bottom right
set style fill solid noborder
plot rows using 5:0:(1):5:($0 - 0.35):($0 + 0.35):(strcol(2) eq "guest" ? 0xe69f00 : 0x0072b2): \
		ytic(strcol(1) . (strcol(2) eq "guest" ? " (emulated)" : "")) \
		with boxxyerror linecolor rgb variable notitle, \
	rows using 6:0 with points pointtype 7 pointsize 0.5 linecolor "black" title "target"
