package objects

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// callTimeout ends a request to a server that has gone silent.
const callTimeout = 2 * time.Minute

// bucket is a Store under a prefix of an S3 bucket. It tries each request once: its callers retry, and say why.
type bucket struct {
	client *minio.Client
	url    *url.URL
}

func openS3(u *url.URL, env []string) (Store, error) {
	query := u.Query()
	for key := range query {
		if key != "endpoint" && key != "region" {
			return nil, fmt.Errorf("the checkpoint store's URL has the unknown parameter %q: use endpoint and region", key)
		}
	}
	if err := s3utils.CheckValidBucketNameStrict(u.Host); err != nil {
		return nil, fmt.Errorf("%s: %w: write s3://BUCKET/PREFIX?endpoint=https://HOST:PORT", u, err)
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, fmt.Errorf("%s: write the endpoint as https://HOST:PORT or http://HOST:PORT", u)
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: credentialsIn(env), Secure: endpoint.Scheme == "https", Region: query.Get("region"), MaxRetries: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u, err)
	}
	return bucket{client, u}, nil
}

// credentialsIn returns the keys that env has, or else those of this process's environment.
func credentialsIn(env []string) *credentials.Credentials {
	values := map[string]string{}
	for _, v := range env {
		name, value, _ := strings.Cut(v, "=")
		values[name] = value
	}
	id := cmp.Or(values["AWS_ACCESS_KEY_ID"], values["AWS_ACCESS_KEY"])
	if id == "" {
		return credentials.NewEnvAWS()
	}
	secret := cmp.Or(values["AWS_SECRET_ACCESS_KEY"], values["AWS_SECRET_KEY"])
	return credentials.NewStaticV4(id, secret, values["AWS_SESSION_TOKEN"])
}

func (b bucket) String() string { return b.url.String() }

func (b bucket) Below(folders ...string) Store {
	below := *b.url
	below.Path, below.RawPath = path.Join("/", below.Path, path.Join(folders...)), ""
	return bucket{b.client, &below}
}

func (b bucket) key(name string) string { return path.Join("/", b.url.Path, name)[1:] }

func (b bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.put(ctx, name, data, minio.PutObjectOptions{})
}

func (b bucket) Create(ctx context.Context, name string, data []byte) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	return b.put(ctx, name, data, options)
}

func (b bucket) put(ctx context.Context, name string, data []byte, options minio.PutObjectOptions) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options.DisableMultipart = true
	_, err := b.client.PutObject(ctx, b.url.Host, b.key(name), bytes.NewReader(data), int64(len(data)), options)
	return b.explain("write", name, err)
}

func (b bucket) Get(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	object, err := b.client.GetObject(ctx, b.url.Host, b.key(name), minio.GetObjectOptions{})
	if err != nil {
		return nil, b.explain("read", name, err)
	}
	defer object.Close()
	data, err := io.ReadAll(object)
	return data, b.explain("read", name, err)
}

func (b bucket) List(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	prefix := strings.TrimPrefix(b.key("")+"/", "/")
	var names []string
	for object := range b.client.ListObjectsIter(ctx, b.url.Host, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, b.explain("list", "", object.Err)
		}
		if !strings.HasSuffix(object.Key, "/") {
			names = append(names, strings.TrimPrefix(object.Key, prefix))
		}
	}
	slices.Sort(names)
	return names, ctx.Err() // the iterator ends in silence with its context
}

func (b bucket) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return b.explain("delete", name, b.client.RemoveObject(ctx, b.url.Host, b.key(name), minio.RemoveObjectOptions{}))
}

func (b bucket) explain(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		err = fs.ErrNotExist
	case minio.PreconditionFailed:
		err = fs.ErrExist
	case minio.AccessDenied, minio.InvalidAccessKeyID, minio.SignatureDoesNotMatch:
		err = fmt.Errorf("%w (check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the worker's environment)", err)
	}
	return fmt.Errorf("%s s3://%s/%s: %w", verb, b.url.Host, b.key(name), err)
}
