# The C++ that the binding calls. The headers explain it.

from libcpp.string cimport string

ctypedef long long int64


cdef extern from "ez/forest.h" namespace "ez" nogil:
    const int kGaussian

    cdef struct Settings:
        int rule, num_simulations, max_depth, leaves_per_call, explore, num_top_actions
        int sampler, num_policy, chance
        float discount, min_max_delta, c_visit, c_scale, c_init, c_base
        float dirichlet_alpha, dirichlet_fraction, temperature, explore_scale

    cdef struct Shape:
        int num_trees, model_width, root_width, leaf_width, max_nodes, max_contenders

    cdef struct Layout:
        int64 size

    cdef struct Status:
        int fault

    cdef struct Node:
        float value, mean, reward, discount, prior
        int visits, action, parent

    cdef struct TreeHeader:
        int num_nodes

    cdef struct ForestView "ez::Forest":
        Settings settings
        Shape shape
        Layout layout
        char* memory
        const float* low
        const float* high

    Layout plan_layout(const Settings&, const Shape&)


cdef extern from "ez/batch.h" namespace "ez" nogil:
    cdef cppclass Rows[T]:
        const T* data
        int64 stride

    cdef cppclass Predictions:
        Rows[float] value, logits, mean, deviation
        Rows[unsigned char] legal

    cdef cppclass Roots:
        Predictions predictions
        const int64* seed
        Rows[int64] ids
        Rows[float] noise, action_noise, candidates

    cdef cppclass Answers:
        Predictions predictions
        Rows[float] reward, discount
        Rows[unsigned char] done
        int64 first_slot

    cdef struct Requests:
        int64* row
        int64* action
        float* action_real
        int64* parent
        int64* child
        int64* depth
        int64 first_slot

    cdef struct Results:
        int64* action_index
        float* value
        float* policy
        int64* visits
        float* q_values
        int64* action
        float* action_real
        int64* candidates
        float* candidates_real


cdef extern from "cpu/threads.h" namespace "ez::cpu" nogil:
    int default_threads()


cdef extern from "cpu/launch.h" namespace "ez::cpu" nogil:
    const char* instruction_set()
    int start(const ForestView&, const Roots&, const ForestView*, int) except +
    int back_up(const ForestView&, const Answers&, int, int) except +
    int finish(const ForestView&, const Results&, int) except +
    int assign_rows(const ForestView&)
    void list_rows "ez::cpu::list"(const ForestView&, const Requests&, int, int) except +
    void copy_rows(char*, const char*, const int64*, int64, int64, int) except +


cdef extern from "cpu/kept.h" namespace "ez::cpu" nogil:
    int find_subtrees(const ForestView&, const int64*, const int64*, int*)
    int copy_subtrees(const ForestView&, const int*, const ForestView&, int64*)
    void copy_without_leaf_logits(const ForestView&, const ForestView&)
    int count_nodes(const ForestView&, int)
    Node read_node(const ForestView&, int, int)


cdef extern from "cpu/lockstep.h" nogil:
    cdef struct FixedCall "ez::FixedCall":
        const int64* live_tree
        int64 width

    void widen_calls "ez::cpu::widen_calls"(const Settings&, int, int*)
    void run_lockstep_kernel "ez::cpu::run_lockstep_kernel"(string, const char**) except +
