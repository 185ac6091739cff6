# Draws the ratios that scripts/bench printed, each against its target:
#   awk -f scripts/bench.d/chart.awk OUTPUT... >docs/performance.svg

$(NF > 4 ? NF - 3 : 0) == "x" && $(NF - 2) == ">=" && !/ \/ hash,/ {
    rows++
    ratio[rows] = $(NF - 4)
    target[rows] = $(NF - 1)
    name[rows] = substr($0, 3, 62)
    sub(/ +$/, "", name[rows])
}

END {
    left = 350
    width = 220
    bottom = 36 + 26 * rows
    printf "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 800 %d' font-family='sans-serif' font-size='13'>\n", bottom + 10
    print "<title>Linkraft's rate over its peer's, against each target</title>"
    print "<rect width='100%' height='100%' fill='#fff'/>"
    for (row = 1; row <= rows; row++) {
        y = 10 + 26 * row
        share = ratio[row] / target[row]
        end = left + width * (share > 1.5 ? 1.5 : share)
        printf "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", left - 8, y + 14, name[row]
        printf "<rect x='%d' y='%d' width='%d' height='18' fill='%s'/>\n", left, y, end - left, (share >= 1 ? "#2f7d4f" : "#c9822b")
        printf "<text x='%d' y='%d'>%s× of %s×</text>\n", left + 1.5 * width + 10, y + 14, ratio[row], target[row]
    }
    printf "<path d='M%d 28V%d' stroke='#222' stroke-dasharray='4 3'/>\n", left + width, bottom
    printf "<text x='%d' y='20' text-anchor='middle'>target</text>\n", left + width
    print "</svg>"
}
