//! The workers whose jobs are requests with no flag. Adding one takes only an entry here.

use profiler_common::marks::Role;

pub struct Worker {
    pub name: &'static str,
    /// An argument that shows a launched command to be it.
    pub commands: &'static [&'static str],
    pub functions: &'static [Function],
}

pub struct Function {
    pub name: &'static str,
    pub role: Role,
    /// What is read as a call begins, and as it ends. `lookups::path` says how paths are written.
    pub on_entry: &'static [(Meaning, &'static str)],
    pub on_exit: &'static [(Meaning, &'static str)],
}

/// What a path's value says of a job. Of several with one meaning, the first that is found counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A string, a URL, a number, or an object whose class it is.
    Name,
    /// The name is the JSON string that the text starts with.
    JsonName,
    Method,
    Host,
    TraceParent,
    Status,
    /// If it is set at all.
    Failure,
}

/// Of those that a process has loaded, the first counts: Octane can run on RoadRunner.
pub const ALL: [Worker; 4] = [OCTANE, ROADRUNNER, LARAVEL_QUEUE, MESSENGER];

const OCTANE: Worker = Worker {
    name: "Laravel Octane",
    commands: &["octane:start"],
    functions: &[
        Function {
            name: r"Laravel\Octane\Worker::handle",
            role: Role::Job,
            on_entry: &[
                (Meaning::Name, "$request->server->parameters['REQUEST_URI']"),
                (Meaning::Method, "$request->server->parameters['REQUEST_METHOD']"),
                (Meaning::Host, "$request->server->parameters['HTTP_HOST']"),
                (Meaning::TraceParent, "$request->server->parameters['HTTP_TRACEPARENT']"),
            ],
            on_exit: &[(Meaning::Failure, "$e")],
        },
        Function {
            name: r"Laravel\Octane\OctaneResponse::__construct",
            role: Role::Respond,
            on_entry: &[(Meaning::Status, "$response->statusCode")],
            on_exit: &[],
        },
    ],
};

const ROADRUNNER: Worker = Worker {
    name: "RoadRunner",
    commands: &[],
    functions: &[
        Function {
            name: r"Spiral\RoadRunner\Http\HttpWorker::waitRequest",
            role: Role::Accept,
            on_entry: &[],
            on_exit: &[(Meaning::Name, "return->uri"), (Meaning::Method, "return->method")],
        },
        Function {
            name: r"Spiral\RoadRunner\Http\HttpWorker::respond",
            role: Role::Respond,
            on_entry: &[(Meaning::Status, "$status")],
            on_exit: &[],
        },
    ],
};

const LARAVEL_QUEUE: Worker = Worker {
    name: "Laravel's queue worker",
    commands: &["queue:work", "queue:listen", "horizon:work"],
    functions: &[
        Function {
            name: r"Illuminate\Queue\Worker::process",
            role: Role::Job,
            // The payload, as the drivers for Redis, a database, SQS and Beanstalkd keep it.
            on_entry: &[
                (Meaning::JsonName, r#"$job->job{"displayName"}"#),
                (Meaning::JsonName, r#"$job->job->record->payload{"displayName"}"#),
                (Meaning::JsonName, r#"$job->job['Body']{"displayName"}"#),
                (Meaning::JsonName, r#"$job->job->data{"displayName"}"#),
            ],
            on_exit: &[(Meaning::Failure, "$job->failed")],
        },
        // Every artisan command loads the class.
        Function { name: r"Illuminate\Queue\Worker::daemon", role: Role::Loop, on_entry: &[], on_exit: &[] },
    ],
};

const MESSENGER: Worker = Worker {
    name: "Symfony Messenger",
    commands: &["messenger:consume"],
    functions: &[
        Function {
            name: r"Symfony\Component\Messenger\Worker::handleMessage",
            role: Role::Job,
            on_entry: &[(Meaning::Name, "$envelope->message")],
            on_exit: &[(Meaning::Failure, "$e")],
        },
        Function { name: r"Symfony\Component\Messenger\Worker::run", role: Role::Loop, on_entry: &[], on_exit: &[] },
    ],
};
