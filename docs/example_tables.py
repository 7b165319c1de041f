"""Write the made-up tables of the tutorial and the recipes into the current folder."""

import numpy as np
import polars as pl


def customers(n_rows, seed, price_rise=0):
    """Subscribers. `refund` is paid after a customer has left, so it is a leak."""
    rng = np.random.default_rng(seed)
    months, calls = rng.integers(1, 73, n_rows), rng.poisson(1.5, n_rows)
    contract = rng.choice(["monthly", "yearly", "two years"], n_rows, p=[0.5, 0.3, 0.2])
    bill = rng.normal(65 + price_rise, 18, n_rows).clip(15)
    log_odds = 4 * np.exp(-months / 12) + 2.5 * (contract == "monthly") + 0.8 * calls + bill / 25 - 7.5
    left = rng.logistic(size=n_rows) < log_odds
    return {
        "customer_id": [f"C{seed}{row:04}" for row in rng.permutation(n_rows)],
        "months": months,
        "contract": contract,
        "bill": ["n/a" if rng.random() < 0.03 else f"${amount:.2f}" for amount in bill],
        "support_calls": calls,
        "usage_gb": rng.lognormal(3, 0.8, n_rows).round(1),
        "region": rng.choice(["north", "south", "east", "west"], n_rows),
        "refund": (left * (rng.random(n_rows) < 0.97) * rng.uniform(5, 60, n_rows)).round(2),
        "churn": np.where(left, "yes", "no"),
    }


def loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    income, debt_ratio = rng.lognormal(10.6, 0.4, n_rows).round(-2), rng.beta(2, 4, n_rows).round(2)
    late, home = rng.poisson(0.6, n_rows), rng.choice(["rent", "mortgage", "own"], n_rows)
    log_odds = 4 * debt_ratio + 0.8 * late + 0.7 * (home == "rent") - 1.5 * np.log(income / 40_000) - 3.7
    return {
        "income": income,
        "debt_ratio": debt_ratio,
        "late_payments": late,
        "home": home,
        "age": rng.integers(20, 70, n_rows),
        "default": (rng.logistic(size=n_rows) < log_odds).astype(int),
    }


def sales(first_month, n_months):
    """Three shops by month, with a season, a trend and promotions."""
    rng = np.random.default_rng(first_month)
    month = np.tile(np.arange(first_month, first_month + n_months), 3)
    promotion = (rng.random(len(month)) < 0.2).astype(int)
    shape = (1 + 0.2 * np.sin(month * np.pi / 6)) * (1 + 0.004 * month) * (1 + 0.15 * promotion)
    return {
        "shop": np.repeat(["Leeds", "York", "Hull"], n_months),
        "month": (np.datetime64("2019-01") + month).astype("M8[D]"),
        "promotion": promotion,
        "sales": (np.repeat([400, 250, 120], n_months) * shape * rng.normal(1, 0.03, len(month))).round(1),
    }


def policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    age, years = rng.integers(18, 85, n_rows), rng.uniform(0.1, 1, n_rows).round(2)
    area, value = rng.choice(["city", "town", "country"], n_rows), rng.lognormal(9.5, 0.5, n_rows).round(-1)
    claims = rng.poisson(years * (0.15 + np.exp((18 - age) / 10)) * np.where(area == "city", 2, 1))
    return {
        "driver_age": age,
        "area": area,
        "car_value": value,
        "years": years,
        "claims": claims,
        "cost": rng.gamma(2 * claims, value / 20).round(),
    }


def tickets(n_rows, seed):
    """Messages to a help desk, one in twelve of which went to a team picked at random."""
    rng = np.random.default_rng(seed)
    topics = {
        "billing": ["my invoice is wrong", "I was charged twice", "I want a refund", "the price went up"],
        "delivery": [
            "the parcel is late",
            "the courier never came",
            "tracking shows nothing",
            "the box was open",
        ],
        "login": ["I forgot my password", "my account is locked", "the code never came", "I cannot sign in"],
    }
    openings = [
        "Hello,",
        "Good morning,",
        "Hi there,",
        "Sorry to write again, but",
        "As I said on the phone,",
    ]
    days = ["today", "again", "this week", "since Monday", "for the second time", "as of last night"]
    endings = ["Please help.", "Thanks.", "What can I do?", "Call me back.", "This is urgent."]
    team = rng.choice(list(topics), n_rows)
    return {
        "message": [
            f"{rng.choice(openings)} {rng.choice(topics[name])} {rng.choice(days)}. {rng.choice(endings)}"
            for name in team
        ],
        "team": np.where(rng.random(n_rows) < 1 / 12, rng.permutation(team), team),
    }


def genes(n_rows, n_columns):
    """Only gene_7 and gene_42 matter."""
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(n_columns, n_rows)).round(2)
    responds = 3 * levels[7] - 2.5 * levels[42] > rng.logistic(size=n_rows)
    return {f"gene_{j}": row for j, row in enumerate(levels)} | {"responds": np.where(responds, "yes", "no")}


def write_tables():
    for name, columns, unknown in [
        ("customers", customers(1500, 1), []),
        ("customers-new", customers(200, 2), ["refund", "churn"]),
        ("customers-later", customers(600, 3, price_rise=20), ["refund"]),
        ("loans", loans(1200, 0), []),
        ("applicants", loans(5, 1), ["default"]),
        ("sales", sales(0, 72), []),
        ("sales-plan", sales(72, 6), ["sales"]),
        ("policies", policies(3000, 0), []),
        ("quotes", policies(5, 1), ["claims", "cost"]),
        ("tickets", tickets(400, 0), []),
        ("genes", genes(150, 300), []),
    ]:
        pl.DataFrame(columns).drop(unknown).write_csv(f"{name}.csv")


if __name__ == "__main__":
    write_tables()
