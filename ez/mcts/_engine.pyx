"""The binding: it turns arrays into the kernels' records, and calls them without the GIL.

Arrays must have been through arrays.py. They are NumPy arrays or torch tensors.
A `threads` of 0 means the default.
"""

cimport numpy as cnp
from libc.stdint cimport uintptr_t
from libc.string cimport memset

from . cimport _kernels as k
from ._kernels cimport int64

import numpy as np

cnp.import_array()

INSTRUCTION_SET = k.instruction_set().decode()
STATUS_WORDS = sizeof(k.Status) // sizeof(int)

cdef enum:
    ALIGNMENT = 64


cdef void* address(array) except? NULL:
    if array is None:
        return NULL
    if cnp.PyArray_Check(array):
        return cnp.PyArray_DATA(array)
    return <void*> <uintptr_t> array.data_ptr()


cdef int64 row_stride(array) except? -1:
    if array is None:
        return 0
    if cnp.PyArray_Check(array):
        return cnp.PyArray_STRIDE(array, 0) // cnp.PyArray_ITEMSIZE(array)
    return array.stride()[0]


cdef void point_floats(k.Rows[float]& rows, array) except *:
    rows.data = <const float*> address(array)
    rows.stride = row_stride(array)


cdef void point_flags(k.Rows[unsigned char]& rows, array) except *:
    rows.data = <const unsigned char*> address(array)
    rows.stride = row_stride(array)


cdef void point_predictions(k.Predictions& predictions, dict fields) except *:
    point_floats(predictions.value, fields["value"])
    point_floats(predictions.logits, fields.get("logits"))
    point_floats(predictions.mean, fields.get("mean"))
    point_floats(predictions.deviation, fields.get("deviation"))
    point_flags(predictions.legal, fields.get("legal"))


cdef k.Roots make_roots(dict fields) except *:
    cdef k.Roots roots
    point_predictions(roots.predictions, fields)
    roots.seed = <const int64*> address(fields["seed"])
    roots.ids.data = <const int64*> address(fields.get("ids"))
    roots.ids.stride = row_stride(fields.get("ids"))
    point_floats(roots.noise, fields.get("noise"))
    point_floats(roots.action_noise, fields.get("action_noise"))
    point_floats(roots.candidates, fields.get("candidates"))
    return roots


cdef k.Answers make_answers(dict fields, int64 first_slot) except *:
    cdef k.Answers answers
    point_predictions(answers.predictions, fields)
    point_floats(answers.reward, fields["reward"])
    point_floats(answers.discount, fields.get("discount"))
    point_flags(answers.done, fields.get("done"))
    answers.first_slot = first_slot
    return answers


cdef bint point_usual(k.Rows[float]& rows, array, tuple shape, tensor_type, float32) except -1:
    if not (
        type(array) is tensor_type
        and array.dtype is float32
        and array.is_cpu
        and not array.is_neg()
    ):
        return False
    found = array.shape
    if found != shape and not (len(shape) == 1 and found == (shape[0], 1)):
        return False
    cdef tuple strides = array.stride()
    rows.data = <const float*> <uintptr_t> array.data_ptr()
    rows.stride = strides[0]
    return len(shape) == 1 or strides[1] == 1


cdef k.Requests make_requests(tuple arrays, int64 first_slot) except *:
    row, action, parent, child, depth = arrays
    cdef k.Requests requests
    requests.row = <int64*> address(row)
    # The sampler decides which of the two is written.
    requests.action = <int64*> address(action)
    requests.action_real = <float*> requests.action
    requests.parent = <int64*> address(parent)
    requests.child = <int64*> address(child)
    requests.depth = <int64*> address(depth)
    requests.first_slot = first_slot
    return requests


cdef k.Results make_results(dict arrays) except *:
    cdef k.Results results
    results.action_index = <int64*> address(arrays["action_index"])
    results.value = <float*> address(arrays["value"])
    results.policy = <float*> address(arrays["policy"])
    results.visits = <int64*> address(arrays["visits"])
    results.q_values = <float*> address(arrays["q_values"])
    results.action = <int64*> address(arrays["action"])
    results.action_real = <float*> results.action
    results.candidates = <int64*> address(arrays.get("candidates"))
    results.candidates_real = <float*> results.candidates
    return results


cdef object new_indices(cnp.npy_intp count):
    return cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)


cdef inline int thread_count(int threads) noexcept nogil:
    return threads if threads > 0 else k.default_threads()


cdef class Forest:
    """The storage of a batch of trees. It has no memory until `attach`."""

    cdef k.ForestView view
    cdef object memory
    cdef object bounds
    # These change in the same call as the trees, so that Ctrl-C cannot come between.
    cdef public int64 first_slot  # Of the next new state.
    cdef readonly int rows_awaited

    def __init__(
        self, dict settings, num_trees, model_width, root_width, leaf_width, max_nodes,
        max_contenders,
    ):
        cdef k.Settings* into = &self.view.settings
        into.rule = settings["rule"]
        into.num_simulations = settings["num_simulations"]
        into.max_depth = settings["max_depth"]
        into.leaves_per_call = settings["leaves_per_call"]
        into.discount = settings["discount"]
        into.min_max_delta = settings["min_max_delta"]
        into.explore = settings["explore"]
        into.num_top_actions = settings.get("num_top_actions", 0)
        into.c_visit = settings.get("c_visit", 0)
        into.c_scale = settings.get("c_scale", 0)
        into.c_init = settings.get("c_init", 0)
        into.c_base = settings.get("c_base", 0)
        into.dirichlet_alpha = settings.get("dirichlet_alpha", 0)
        into.dirichlet_fraction = settings.get("dirichlet_fraction", 0)
        into.temperature = settings.get("temperature", 0)
        into.sampler = settings["sampler"]
        into.num_policy = settings.get("num_policy", 0)
        into.explore_scale = settings.get("explore_scale", 0)
        into.chance = settings.get("chance", False)
        self.view.shape = k.Shape(
            num_trees, model_width, root_width, leaf_width, max_nodes, max_contenders
        )
        self.view.layout = k.plan_layout(self.view.settings, self.view.shape)

    def __reduce__(self):
        raise TypeError("Search trees cannot be pickled or copied")

    @property
    def nbytes(self):
        return self.view.layout.size + ALIGNMENT

    def attach(self, memory, bounds):
        """Takes `nbytes` bytes of memory, and for Gaussian candidates the float32 [2, D] bounds."""
        cdef uintptr_t start = <uintptr_t> address(memory)
        padding = (ALIGNMENT - start % ALIGNMENT) % ALIGNMENT
        self.memory = memory[padding:]
        self.view.memory = <char*> address(self.memory)
        self.bounds = bounds
        if bounds is not None:
            self.view.low = <const float*> address(bounds)
            self.view.high = self.view.low + self.view.shape.model_width

    def status_bytes(self):
        return self.memory[: self.view.shape.num_trees * sizeof(k.Status)]

    def statuses(self):
        return self.status_bytes().view(np.int32).reshape(-1, STATUS_WORDS)

    # On the host. Those that return a bool return whether there was no fault.

    def start(self, dict fields, Forest kept, int threads):
        cdef k.Roots roots = make_roots(fields)
        cdef const k.ForestView* kept_view = NULL
        if kept is not None:
            kept_view = &kept.view
        cdef int faulty
        with nogil:
            faulty = k.start(self.view, roots, kept_view, thread_count(threads))
        return faulty < 0

    def count_requests(self):
        return k.assign_rows(self.view)

    def requests(self, int threads):
        cdef int rows = k.assign_rows(self.view)
        if rows == 0:
            return None
        if self.view.settings.sampler == k.kGaussian:
            action = np.empty((rows, self.view.shape.model_width), np.float32)
        else:
            action = new_indices(rows)
        depth = new_indices(rows) if self.view.settings.chance else None
        arrays = (new_indices(rows), action, new_indices(rows), new_indices(rows), depth)
        cdef k.Requests requests = make_requests(arrays, self.first_slot)
        with nogil:
            k.list_rows(self.view, requests, rows, thread_count(threads))
        self.rows_awaited = rows
        return arrays

    def back_up(self, dict fields, int threads):
        return self.take(make_answers(fields, self.first_slot), threads)

    def back_up_usual(self, step, tensor_type, float32, int threads):
        """A short cut for a step with only a reward, a value and logits, all float32 CPU tensors.

        If it returns False it has changed nothing, and `back_up` converts the step or explains.
        """
        cdef k.Answers answers
        memset(&answers, 0, sizeof(answers))
        answers.first_slot = self.first_slot
        column = (self.rows_awaited,)
        table = (self.rows_awaited, self.view.shape.model_width)
        return (
            self.view.settings.sampler != k.kGaussian
            and step.proposal is step.legal is step.discount is step.done is None
            and point_usual(answers.reward, step.reward, column, tensor_type, float32)
            and point_usual(answers.predictions.value, step.value, column, tensor_type, float32)
            and point_usual(answers.predictions.logits, step.logits, table, tensor_type, float32)
            and self.take(answers, threads)
        )

    cdef bint take(self, const k.Answers& answers, int threads) except -1:
        cdef int faulty
        with nogil:
            faulty = k.back_up(self.view, answers, self.rows_awaited, thread_count(threads))
        if faulty < 0:
            self.first_slot += self.rows_awaited
            self.rows_awaited = 0
        return faulty < 0

    def finish(self, dict arrays, int threads):
        cdef k.Results results = make_results(arrays)
        cdef int faulty
        with nogil:
            faulty = k.finish(self.view, results, thread_count(threads))
        return faulty < 0

    # Kept trees, also on the host.

    def move_to(self, Forest wider not None):
        k.copy_without_leaf_logits(self.view, wider.view)
        wider.first_slot = self.first_slot
        wider.rows_awaited = self.rows_awaited

    def find_subtrees(self, actions, outcomes):
        tops = np.empty(self.view.shape.num_trees, np.intc)
        largest = k.find_subtrees(
            self.view, <int64*> address(actions), <int64*> address(outcomes), <int*> address(tops)
        )
        return tops, largest

    def copy_subtrees(self, tops, Forest into not None):
        old_slots = new_indices(<int64> into.view.shape.num_trees * into.view.shape.max_nodes)
        cdef int num_slots
        cdef const int* top_nodes = <int*> address(tops)
        cdef int64* slots = <int64*> address(old_slots)
        with nogil:
            num_slots = k.copy_subtrees(self.view, top_nodes, into.view, slots)
        return old_slots[:num_slots]

    def nodes(self, int tree):
        count = k.count_nodes(self.view, tree)
        return [k.read_node(self.view, tree, index) for index in range(count)]

    # For a device: the bytes of the kernels' arguments.

    def call_widths(self, considered_counts):
        widths = np.zeros(self.view.settings.num_simulations, np.intc)
        for considered in considered_counts:
            k.widen_calls(self.view.settings, considered, <int*> address(widths))
        return widths[widths > 0].tolist()

    def pack(self):
        return (<char*> &self.view)[: sizeof(self.view)]


def pack_roots(dict fields):
    cdef k.Roots roots = make_roots(fields)
    return (<char*> &roots)[: sizeof(roots)]


def pack_requests(tuple arrays, first_slot):
    cdef k.Requests requests = make_requests(arrays, first_slot)
    return (<char*> &requests)[: sizeof(requests)]


def pack_fixed_call(live_tree, width):
    cdef k.FixedCall call = k.FixedCall(<int64*> address(live_tree), width)
    return (<char*> &call)[: sizeof(call)]


def pack_answers(dict fields, first_slot):
    cdef k.Answers answers = make_answers(fields, first_slot)
    return (<char*> &answers)[: sizeof(answers)]


def pack_results(dict arrays):
    cdef k.Results results = make_results(arrays)
    return (<char*> &results)[: sizeof(results)]


def run_kernel_on_host(str name, tuple arguments):
    cdef const char* pointers[3]
    cdef bytes argument
    for index, argument in enumerate(arguments[:3]):
        pointers[index] = argument
    k.run_lockstep_kernel(name.encode(), pointers)


def copy_rows(uintptr_t to, uintptr_t source, index, int64 count, int64 row_bytes, int threads):
    cdef const int64* rows = <int64*> address(index)
    with nogil:
        k.copy_rows(<char*> to, <char*> source, rows, count, row_bytes, thread_count(threads))
