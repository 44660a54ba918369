#!/usr/bin/env bash
# Tunes a shape file on several GPUs of a Slurm cluster, and merges the results.
#
#   examples/slurm/tune.sh SHAPES.csv TUNING.json SHARDS [options for warpwright tune]
#
# Choose the partition and account with SBATCH_PARTITION and SBATCH_ACCOUNT. The paths must be on a
# file system that the nodes share. Run it again after a failure: each shard resumes.
set -euo pipefail

if (($# < 3)); then
  echo "usage: $0 SHAPES.csv TUNING.json SHARDS [options for warpwright tune]" >&2
  exit 2
fi
shapes=$1 tuning=$2 shards=$3
shift 3
if [[ ! $shards =~ ^[1-9][0-9]*$ ]]; then
  echo "error: SHARDS is '$shards', but must be a number of GPUs, such as 8" >&2
  exit 2
fi
warpwright=${WARPWRIGHT:-warpwright}
parts=$tuning.parts
logs=${parts//%/%%} # In the name of a log, Slurm gives % a meaning.
mkdir -p "$parts"

# Each shard has its own file, since locks are not dependable on every network file system.
tune=$(printf '%q ' "$warpwright" tune gemm --shapes "$shapes" "$@")
array=$(
  sbatch --parsable --job-name=warpwright-tune --array="0-$((shards - 1))" --gpus=1 --requeue \
    --output="$logs/%a.log" <<END
#!/usr/bin/env bash
$tune --shard "\$SLURM_ARRAY_TASK_ID/$shards" -o $(printf %q "$parts")/"\$SLURM_ARRAY_TASK_ID.json"
END
)

# Merging needs no GPU. If a shard fails, this job is cancelled, and does not stay in the queue.
sbatch --job-name=warpwright-merge --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes \
  --output="$logs/merge.log" <<END
#!/usr/bin/env bash
$(printf %q "$warpwright") tune merge $(printf %q "$parts")/*.json -o $(printf %q "$tuning")
END
