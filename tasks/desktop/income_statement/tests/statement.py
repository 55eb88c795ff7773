"""The right statement for any ledger."""

import csv
import random
from pathlib import Path
from typing import NamedTuple

DEPRECIATION, ACCRUED_INTEREST, TAX_RATE = 7200.0, 900.0, 0.24


class Entry(NamedTuple):
    day: str
    debit: int
    credit: int
    amount: float
    status: str


Ledger = dict[str, Entry]


def given() -> Ledger:
    _, *rows = csv.reader(Path(__file__).with_name("ledger.csv").read_text().splitlines())
    return {r[0]: Entry(r[1], int(r[2]), int(r[3]), float(r[4]), r[5]) for r in rows}


def corrected() -> Ledger:
    """Every amount differs, and one entry in eight has the other status."""
    chance, other = random.Random(7331), {"posted": "void", "void": "posted"}
    return {
        name: entry._replace(
            amount=round(entry.amount * chance.uniform(0.8, 1.3), 2),
            status=other[entry.status] if chance.random() < 1 / 8 else entry.status,
        )
        for name, entry in given().items()
    }


def lines(ledger: Ledger) -> dict[str, float]:
    counted = [e for e in ledger.values() if e.status == "posted" and e.day.startswith("2026")]

    def net(*accounts: int) -> float:
        return sum(e.amount * ((e.debit in accounts) - (e.credit in accounts)) for e in counted)

    found = {"gross_sales": -net(4000), "returns": net(4100)}
    found["net_sales"] = found["gross_sales"] - found["returns"]
    found["cost_of_goods_sold"] = net(5000)
    found["gross_profit"] = found["net_sales"] - net(5000)
    costs = {"wages": net(6000), "rent_and_utilities": net(6100, 6150), "marketing": net(6200)}
    found |= costs | {"depreciation": DEPRECIATION}
    found["operating_income"] = found["gross_profit"] - sum(costs.values()) - DEPRECIATION
    found["interest"] = net(7000) + ACCRUED_INTEREST
    found["income_before_tax"] = before_tax = found["operating_income"] - found["interest"]
    found["income_tax"] = tax = max(before_tax, 0) * TAX_RATE
    return found | {"net_income": before_tax - tax}
