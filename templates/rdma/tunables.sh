# shellcheck shell=sh
# Written by bootpack for the set_ofi_cloud_rdma_tunables setting.
export FI_PROVIDER="verbs;ofi_rxm"
export FI_OFI_RXM_USE_RNDV_WRITE=0
export FI_VERBS_INLINE_SIZE=39
export FI_UNIVERSE_SIZE=1024
export I_MPI_FABRICS="shm:ofi"
export I_MPI_ADJUST_ALLTOALL=1
export I_MPI_ADJUST_IALLTOALL=1
export I_MPI_ADJUST_BCAST=4
export I_MPI_ADJUST_IBCAST=1
