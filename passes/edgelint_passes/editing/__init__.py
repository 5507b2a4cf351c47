"""How a fix describes a change to a graph, and how that change is made."""
