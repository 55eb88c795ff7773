#!/bin/bash
set -eu
for tab in 1 2 3; do
    cua click "coordinate=[$((30 + 100 * tab)),190]" , mouse_move coordinate=[500,900] \
        , wait duration="$((1 + ${ALE_TIME_FACTOR%.*} / 15))" , screenshot "save_path=/tmp/$tab.png"
done
python3 read.py /tmp/{1,2,3}.png >~/round.csv
