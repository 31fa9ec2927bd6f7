goal: Write a sales report from sales.csv

subtasks:
  - key: total
    title: Add up the sales
    # The first attempt is wrong on purpose (it drops a row), so that you can watch a verifier send work back.
    run: |
      sleep 1
      first=2; [ "$MUSTER_ATTEMPT" = 1 ] && first=3
      awk -F, -v first=$first 'NR >= first { sum += $2 } END { print sum }' sales.csv | tee total.txt

  - key: best
    title: Find the best seller
    run: sleep 2; tail -n +2 sales.csv | sort -t, -k2 -n | tail -n 1 | cut -d, -f1 | tee best.txt

  - key: check
    title: Check the total
    kind: verify
    depends_on: [total]
    run: |
      sleep 1
      expected=$(($(tail -n +2 sales.csv | cut -d, -f2 | paste -sd+ -)))
      [ "$(cat total.txt)" = "$expected" ] || { echo "total.txt says $(cat total.txt), but the rows add up to $expected"; exit 1; }
      echo "The total is right."

  - key: report
    title: Write the report
    depends_on: [check, best]
    run: |
      printf '# Sales\n\nWe sold %s items, and %s sold best.\n' "$(cat total.txt)" "$(cat best.txt)" | tee REPORT.md

  - key: proofread
    title: Proofread the report
    kind: verify
    depends_on: [report]
    run: grep 'sold 100 items, and pears sold best' REPORT.md
