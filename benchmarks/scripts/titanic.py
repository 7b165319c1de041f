"""What a user of each peer would write to fit, predict or evaluate: `titanic.py PEER ACTION`."""

import pickle
import sys
from pathlib import Path

import pandas as pd

NUMBERS, CATEGORIES = ["Pclass", "Age", "SibSp", "Parch", "Fare"], ["Sex", "Ticket", "Cabin", "Embarked"]


def make_model(peer):
    if peer == "LightGBM":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(verbose=-1)
    if peer == "CatBoost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(cat_features=CATEGORIES, verbose=0, allow_writing_files=False)
    from sklearn import compose, impute, linear_model, pipeline, preprocessing

    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    categories = preprocessing.OneHotEncoder(handle_unknown="ignore")
    columns = compose.make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES))
    return pipeline.make_pipeline(columns, linear_model.LogisticRegression())


peer, action = sys.argv[1:]
table = pd.read_csv("train.csv" if action == "fit" else "test.csv")
X, saved = table[NUMBERS].join(table[CATEGORIES].fillna("").astype("category")), Path(f"{peer}.pickle")
if action == "fit":
    saved.write_bytes(pickle.dumps(make_model(peer).fit(X, table.Survived)))
else:
    chances = pickle.loads(saved.read_bytes()).predict_proba(X)[:, 1]
    if action == "predict":
        table[["PassengerId"]].assign(p_1=chances).to_csv(f"{peer}.csv", index=False)
    else:
        from scipy.stats import binomtest

        print(binomtest(int(((chances > 0.5) != table.Survived).sum()), len(table)).proportion_ci())
