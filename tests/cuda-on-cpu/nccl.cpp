// NCCL's sends and receives. The ranks share a page of mailboxes, and each message waits in a nameless file.
// As in NCCL, a group ends only when its partners have taken its sends, so ranks that disagree on the order deadlock.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

constexpr int MOST_RANKS = 32, BYTES = 1, INVALID_USAGE = 5;
struct Mailbox { std::atomic<uint32_t> is_full; int pid, file; size_t bytes; };
struct Meeting { std::atomic<size_t> gpus[MOST_RANKS]; Mailbox boxes[MOST_RANKS][MOST_RANKS]; };  // [sender][receiver]
struct Id { IpcHandle meeting; char unused[64]; };
struct Communicator { Meeting* meeting; int rank, size; bool aborted = false; };
struct Transfer { Communicator* comm; Stream* stream; Mailbox* box; char* data; size_t bytes; bool is_send; };

static thread_local int depth;
static thread_local std::vector<Transfer> group;

extern "C" const char* ncclGetErrorString(int) { return "invalid usage"; }
extern "C" const char* ncclGetLastError(Communicator*) { return last_reason[INVALID_USAGE] ?: ""; }
ENTRY(ncclGetVersion, int* version) { *version = 22809; }

ENTRY(ncclGetUniqueId, Id* id) {
    Allocation& a = allocate(sizeof(Meeting), Kind::pinned, nullptr);
    new (a.data) Meeting{};
    id->meeting = export_memory(a);
}

ENTRY(ncclCommInitRank, Communicator** comm, int size, Id id, int rank) {
    require(!made_to_fail("nccl"), INVALID_USAGE, "CUDA_ON_CPU_FAIL turns NCCL off");
    if (size > MOST_RANKS) fatal("NCCL on more than %d ranks is not implemented", MOST_RANKS);
    const bool is_own = id.meeting.pid == getpid();
    auto* meeting = (Meeting*)(is_own ? exported_memory(id.meeting) : import_memory(id.meeting)).data;
    const std::string host = getenv("NCCL_HOSTID") ?: getenv("SLURMD_NODENAME") ?: "";
    meeting->gpus[rank] = std::hash<std::string>()(host + '/' + std::to_string(current_context()->physical)) | 1;
    std::set<size_t> gpus;
    for (int other = 0; other < size; gpus.insert(meeting->gpus[other++]))
        while (!meeting->gpus[other]) driver_lock.unlock(), usleep(200), driver_lock.lock();
    require(int(gpus.size()) == size, INVALID_USAGE, "Duplicate GPU detected");
    *comm = create(Communicator{meeting, rank, size});
}

ENTRY(ncclCommAbort, Communicator* comm) { checked(comm)->aborted = true, live<Communicator>.erase(comm); }

static void await(const Transfer& t, uint32_t is_full) {
    Work work = await_word(&t.box->is_full, is_full);
    work.gate = [t, gate = work.gate, hangs = made_to_fail("nccl-hang")] { return t.comm->aborted || (!hangs && gate()); };
    enqueue(t.stream, work);
}

static void post(const Transfer& t) {
    t.box->pid = getpid(), t.box->file = memfd_create("cuda-on-cpu", MFD_CLOEXEC), t.box->bytes = t.bytes;
    if (write(t.box->file, t.data, t.bytes) != ssize_t(t.bytes)) fatal("ncclSend: %s", strerror(errno));
}

static void take(const Transfer& t) {
    if (t.box->bytes != t.bytes) fatal("ncclRecv of %zu bytes met a send of %zu", t.bytes, t.box->bytes);
    const std::string path = "/proc/" + std::to_string(t.box->pid) + "/fd/" + std::to_string(t.box->file);
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (pread(file, t.data, t.bytes, 0) != ssize_t(t.bytes)) fatal("ncclRecv: %s", strerror(errno));
    close(file);
}

ENTRY(ncclGroupStart) { depth++; }
ENTRY(ncclGroupEnd) {
    if (--depth) return;
    const auto transfers = std::exchange(group, {});
    for (const bool sends : {true, false})
        for (const Transfer& t : transfers) {
            if (t.is_send != sends) continue;
            if (!sends) await(t, 1);
            enqueue(t.stream, {[t] { if (!t.comm->aborted) t.is_send ? post(t) : take(t); }});
            enqueue(t.stream, write_word(&t.box->is_full, sends));
        }
    for (const Transfer& t : transfers)
        if (t.is_send) await(t, 0), enqueue(t.stream, {[t] { if (!t.comm->aborted) close(t.box->file); }});
}

static void add(char* data, size_t bytes, int type, int peer, Communicator* comm, Stream* stream, bool is_send) {
    require(type == BYTES && peer >= 0 && peer < checked(comm)->size, INVALID_USAGE, "no such type or rank");
    require(find_allocation(data, bytes), INVALID_USAGE, "the message leaves its allocation");
    Mailbox* box = is_send ? &comm->meeting->boxes[comm->rank][peer] : &comm->meeting->boxes[peer][comm->rank];
    const auto is_alike = [&](const Transfer& t) { return t.box == box && t.is_send == is_send; };
    if (!depth || std::ranges::any_of(group, is_alike)) fatal("only groups with one message to and from each rank are implemented");
    group.push_back({comm, stream, box, data, bytes, is_send});
}
ENTRY(ncclSend, char* data, size_t n, int type, int to, Communicator* c, Stream* s) { add(data, n, type, to, c, s, true); }
ENTRY(ncclRecv, char* data, size_t n, int type, int from, Communicator* c, Stream* s) { add(data, n, type, from, c, s, false); }
