"""FastICA in scikit-learn, from one WAV file to one for each source."""

from scipy.io import wavfile
from sklearn.decomposition import FastICA

rate, mix = wavfile.read("mix.wav")
for number, source in enumerate(FastICA(random_state=0).fit_transform(mix.astype(float)).T, 1):
    wavfile.write(f"source-{number}.wav", rate, (30_000 * source / abs(source).max()).astype("int16"))
