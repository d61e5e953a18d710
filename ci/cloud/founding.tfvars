# The five founding reports, each in its reported environment and with its controls. The one that is reported
# as a fault on the device comes last.
minutes  = 480
disk_gib = 300
packages = ["libmagic1", "libsndfile1"]
arguments = [
  "tensorflow-torchaudio:reported", "tensorflow-torchaudio:reported-torch-only", "tensorflow-torchaudio:reported-fixed",
  "conv1x1-backward:reported", "conv1x1-backward:reported-torch-first", "conv1x1-backward:reported-kernel-3",
  "conv1x1-backward:reported-cpu",
  "cufft-plan-many:reported", "cufft-plan-many:reported-fixed",
  "torch-cuml-exit:reported", "torch-cuml-exit:reported-no-torch", "torch-cuml-exit:reported-no-query",
  "torch-cuml-exit:reported-fixed",
  "chunk-index-backward:reported-slice", "chunk-index-backward:reported-fixed", "chunk-index-backward:reported",
]
