"""k-means in scikit-learn, with k chosen by the silhouette."""

import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

table = pd.read_csv("blobs.csv")
X = ((table - table.mean()) / table.std()).to_numpy()
tried = (KMeans(k, random_state=0).fit_predict(X) for k in range(2, 11))
best = max(tried, key=lambda labels: silhouette_score(X, labels, sample_size=1000, random_state=0))
table.assign(cluster=best).to_csv("clusters.csv", index=False)
